//! kpki's files in the hands of the real programs that read them. Run with `scripts/test`.

#[path = "../support/programs.rs"]
pub mod programs;
