fn main() -> std::process::ExitCode {
    kpki::run()
}
