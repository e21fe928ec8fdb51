//! Misuse gets one error, at the token, that says what to write.
//!
//! After changing a message, run with `TRYBUILD=overwrite` and read the snapshots' diff.

#[test]
fn misuse_gets_one_error_that_says_what_to_write() {
    trybuild::TestCases::new().compile_fail("tests/ui/*.rs");
}
