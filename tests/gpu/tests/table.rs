//! The table cannot pass by checking nothing.

use std::path::Path;
use std::process::Command;

use cuda_tests::StandIn;

/// The exit status and all that was printed, for the rows that have this word.
fn table(stand_in: &StandIn, word: &str) -> Option<(i32, String)> {
    let program = Path::new(env!("CARGO_BIN_EXE_gpu-checks"));
    if !program.with_file_name("memtrace").exists() {
        test_support::skip("it needs the `memtrace` command, which `--workspace` builds");
        return None;
    }
    let output = stand_in.apply(Command::new(program).arg(word)).output().unwrap();
    Some((
        output.status.code()?,
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
    ))
}

#[test]
fn a_fault_fails_its_row_and_the_command() {
    // 46 is a driver's answer when another process has the device to itself.
    let faults = [
        ("devices=0", "doctor", 2, "there is no GPU"),
        ("fail.cuDevicePrimaryCtxRetain=46", "doctor", 1, "every check of the device was skipped"),
        ("quirk=reset-to-zero", "doctor", 1, "reset-to-current"),
        ("", "counters", 1, "there is no listener"),
        ("", "memtrace run", 1, "**Failed**"),
    ];
    for (settings, word, expected, cause) in faults {
        let Some((status, printed)) = table(&StandIn::new(settings), word) else { return };
        assert!(status == expected && printed.contains(cause), "{settings}: {status}, {printed}");
    }
}

#[test]
fn a_device_that_lacks_only_pools_passes_and_the_stand_in_is_named() {
    let Some((status, printed)) = table(&StandIn::new("pools=0"), "doctor") else { return };
    assert!(status == 0 && printed.starts_with("**The stand-in, not hardware.**"), "{printed}");
    assert!(printed.contains("were skipped"), "{printed}");
}
