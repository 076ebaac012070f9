#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let folder = std::env::temp_dir().join(format!("kpki-fuzz-{}", std::process::id()));
    kpki::fuzzing::node(bytes, &folder);
});
