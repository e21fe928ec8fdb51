//! memtrace fits whatever features an application gives the crates that they share.

use std::fs;

use build_tests::{App, succeed};

#[test]
fn without_the_cuda_feature_there_is_no_cudarc_and_scopes_still_report() {
    let tables = "[dependencies]\nmemtrace = { path = $MEMTRACE, default-features = false }";
    let app = App::new("no-cuda", tables, include_str!("apps/hello.rs"));

    let log = succeed(&mut app.cargo(&["build", "--offline"]));
    assert!(!log.contains("warning"), "{log}");
    let printed = succeed(&mut app.program());
    assert!(printed.contains("train_step") && printed.contains("3.00 MiB"), "{printed}");
    let tree = succeed(&mut app.cargo(&["tree", "--offline"]));
    assert!(tree.contains("memtrace-macros") && !tree.contains("cudarc"), "{tree}");
}

/// The paths that `apps/levels.rs` reports with this feature of tracing's, and the scopes whose
/// names are in its binary.
fn scopes_left_by(feature: &str) -> (Vec<String>, Vec<&'static str>) {
    // tracing takes a build without debug assertions for a release, so only it and the app itself
    // need a release's settings.
    let tables = format!(
        r#"
        [dependencies]
        memtrace = {{ path = $MEMTRACE, default-features = false }}
        tracing = {{ version = "0.1", default-features = false, features = ["{feature}"] }}
        tracing-subscriber = {{ version = "0.3", default-features = false, features = ["registry"] }}

        [profile.dev.package]
        tracing.debug-assertions = false
        {feature}.opt-level = 3
        "#
    );
    let mut program = App::new(feature, &tables, include_str!("apps/levels.rs")).build();
    let binary = fs::read(program.get_program()).unwrap();
    let in_binary = |name: &&str| binary.windows(name.len()).any(|bytes| bytes == name.as_bytes());
    let names = ["scope_at_debug", "scope_at_info", "scope_at_warn"].into_iter().filter(in_binary);
    (succeed(&mut program).lines().map(String::from).collect(), names.collect())
}

#[test]
fn max_level_compiles_out_the_scopes_below_it() {
    let (reported, in_binary) = scopes_left_by("max_level_info");
    assert_eq!(reported, ["scope_at_info/scope_at_warn", "scope_at_info"]);
    assert_eq!(in_binary, ["scope_at_info", "scope_at_warn"]);
}

#[test]
fn release_max_level_compiles_out_the_scopes_below_it() {
    let (reported, in_binary) = scopes_left_by("release_max_level_warn");
    assert_eq!(reported, ["scope_at_warn"]);
    assert_eq!(in_binary, ["scope_at_warn"]);
}

/// These apps run on the simulated CUDA driver.
#[cfg(target_os = "linux")]
mod cudarc {
    use cuda_tests::StandIn;
    use test_support::MIB;

    use super::*;

    fn app(name: &str, features: &str) -> App {
        let tables = format!(
            r#"
            [dependencies]
            memtrace.path = $MEMTRACE
            cudarc = {{ version = "0.19", default-features = false, features = ["driver", {features}] }}
            "#
        );
        App::new(name, &tables, include_str!("apps/gpu.rs"))
    }

    #[test]
    fn an_app_that_links_the_driver_builds_and_is_measured() {
        let app = app("links-driver", r#""dynamic-linking""#);
        let driver = StandIn::new("");

        // cudarc gives the linker `$CUDA_HOME/lib`. A fixed place spares it a rebuild on each run.
        let toolkit = build_tests::target_directory().join("toolkit");
        let mut program = app.program();
        let variables = driver.apply(&mut program).get_envs();
        let search = variables.into_iter().find(|(name, _)| *name == "LD_LIBRARY_PATH").unwrap().1;
        let library = std::env::split_paths(search.unwrap()).next().unwrap().join("libcuda.so");
        fs::create_dir_all(toolkit.join("lib")).unwrap();
        fs::copy(library, toolkit.join("lib/libcuda.so")).unwrap();
        succeed(app.cargo(&["build", "--offline"]).env("CUDA_HOME", toolkit));

        let printed = succeed(&mut program);
        assert!(printed.contains(&format!("peak {}\n", 3 * MIB)), "{printed}");
    }

    #[test]
    fn an_app_keeps_its_own_cuda_version_even_the_oldest() {
        let mut program = app("own-version", r#""cuda-11040", "dynamic-loading""#).build();
        let printed = succeed(StandIn::new("").apply(&mut program));
        assert_eq!(printed, format!("bindings 11040\npeak {}\n", 3 * MIB));
    }
}
