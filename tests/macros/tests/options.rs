//! Each option does what the reference says.

use std::cell::Cell;
use std::fmt::{self, Display};
use std::hint::black_box;
use std::path::Path;

use memtrace::layer::Collector;
use memtrace::{FieldValue, Report, resource_scope, track_resources};
use test_support::{Events, collect, isolated, only};
use tracing::Level;
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::prelude::*;

fn block_on<F: Future>(future: F) -> F::Output {
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(future)
}

fn fields(report: &Report) -> String {
    let fields: Vec<_> = report.fields.iter().map(|(name, it)| format!("{name}={it}")).collect();
    fields.join(" ")
}

#[test]
fn name_replaces_the_functions() {
    #[track_resources(name = "forward pass")]
    fn forward() {}
    assert_eq!(collect(forward)[0].scope, "forward pass");
}

#[test]
fn a_scope_may_be_named_at_run_time_by_any_string() {
    let owned = String::from("owned");
    let reports = collect(|| {
        for layer in 0..2 {
            resource_scope!(format!("layer {layer}"), {});
        }
        resource_scope!(owned, {});
        resource_scope!(&owned[..3], {});
        resource_scope!(concat!("con", "cat"), {});
    });
    let names: Vec<_> = reports.iter().map(|report| &report.scope).collect();
    assert_eq!(names, ["layer 0", "layer 1", &*owned, "own", "concat"]);
}

#[test]
fn a_report_names_the_line_of_its_scope() {
    const ABOVE: u32 = line!();
    #[track_resources]
    fn outer() {
        resource_scope!("inner", {
            black_box(());
        });
    }
    let reports = collect(outer);
    assert_eq!(only(&reports, "outer").line, ABOVE + 1);
    assert_eq!(only(&reports, "outer/inner").line, ABOVE + 3);
    assert!(reports.iter().all(|report| report.file == file!()));
}

#[test]
fn level_is_the_events_and_defaults_to_info() {
    let events = Events::during(|| {
        resource_scope!("scope", {});
        resource_scope!("scope", level = "trace", {});
        resource_scope!("scope", level = "debug", {});
        resource_scope!("scope", level = "WARN", {});
        resource_scope!("scope", level = "error", {});
    });
    let levels: Vec<_> = events.with_target("memtrace").iter().map(|event| event.level).collect();
    assert_eq!(levels, [Level::INFO, Level::TRACE, Level::DEBUG, Level::WARN, Level::ERROR]);
}

#[test]
fn a_scope_below_the_level_evaluates_no_option_and_is_absent_from_paths() {
    fn unwanted<T>() -> T {
        panic!("an option of a scope that is off was evaluated")
    }
    isolated(|| {
        let collector = Collector::new();
        let subscriber = tracing_subscriber::registry().with(LevelFilter::INFO);
        tracing::subscriber::set_global_default(subscriber.with(collector.clone())).unwrap();
        let _off = resource_scope!(
            unwanted::<&str>(),
            level = "debug",
            device = unwanted(),
            fields(x = unwanted::<u8>()),
        );
        resource_scope!("on", {});
        assert_eq!(collector.reports()[0].path, "on");
    });
}

struct Config {
    lr: f64,
    shape: [u8; 2],
}

#[test]
fn fields_keep_their_type_or_are_formatted() {
    #[track_resources(fields(epoch, lr = cfg.lr, r#type = "sgd", ?cfg.shape, file = %file.display()))]
    fn step(epoch: u32, cfg: &Config, file: &Path) {}

    let reports = collect(|| step(3, &Config { lr: 0.5, shape: [4, 5] }, Path::new("a.bin")));
    assert_eq!(fields(&reports[0]), "epoch=3 lr=0.5 type=sgd cfg.shape=[4, 5] file=a.bin");
    assert_eq!(reports[0].fields.get("epoch"), Some(&FieldValue::Int(3)));
    assert_eq!(reports[0].fields.get("lr"), Some(&FieldValue::Float(0.5)));
}

#[test]
fn a_field_may_be_any_expression() {
    let reports = collect(|| {
        let (ok, text) = (true, String::from("a b"));
        resource_scope!(
            "scope",
            fields(
                ok,
                text,
                sum = [1, 2].iter().fold(0, |sum, x| 10 * sum + x),
                size = size_of::<Result<u8, u8>>(),
                tail = %text[2..],
            ),
            { drop(text) }
        );
    });
    assert_eq!(fields(&reports[0]), "ok=true text=a b sum=12 size=2 tail=b");
}

#[test]
fn fields_are_on_the_event_for_any_subscriber() {
    let events = Events::during(|| resource_scope!("scope", fields(epoch = 3), {}));
    assert_eq!(events.with_target("memtrace")[0].fields["epoch"], "3");
}

#[test]
fn a_field_has_its_value_at_entry_even_if_the_body_consumes_it() {
    #[track_resources(fields(?batch))]
    fn function(mut batch: Vec<u8>) -> Vec<u8> {
        batch.clear();
        batch
    }
    #[track_resources(fields(?batch, rows, label = format!("{rows}x{cols}"), lr))]
    async fn future(mut batch: Vec<u8>, [rows, cols]: [u8; 2], Config { lr, .. }: Config) {
        batch.clear();
    }
    let reports = collect(|| {
        function(vec![1]);
        block_on(future(vec![2], [3, 4], Config { lr: 0.5, shape: [0; 2] }));
    });
    assert_eq!(fields(&reports[0]), "batch=[1]");
    assert_eq!(fields(&reports[1]), "batch=[2] rows=3 label=3x4 lr=0.5");
}

#[test]
fn every_reports_each_nth_call_and_formats_fields_for_no_other() {
    struct Counted<'a>(&'a Cell<u8>);
    impl Display for Counted<'_> {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            self.0.set(self.0.get() + 1);
            self.0.get().fmt(f)
        }
    }
    #[track_resources(every = 3, fields(call, formatted = %Counted(formatted)))]
    fn step(call: u8, formatted: &Cell<u8>) {
        resource_scope!("inner", {});
    }
    let formatted = Cell::new(0);
    let reports = collect(|| (1..=7).for_each(|call| step(call, &formatted)));
    let seen: Vec<_> = reports.iter().map(|it| (&*it.path, it.calls, fields(it))).collect();
    let inner = || ("step/inner", None, String::new());
    let step = |fields: &str| ("step", Some(3), fields.to_owned());
    assert_eq!(seen, [inner(), step("call=3 formatted=1"), inner(), step("call=6 formatted=2")]);
}

#[test]
fn fast_leaves_out_what_takes_a_system_call() {
    #[track_resources(fast, sync = false)]
    fn fast() {
        resource_scope!("full", {});
    }
    let reports = collect(fast);
    assert_eq!(only(&reports, "fast").rss_bytes, None);
    assert!(only(&reports, "fast/full").rss_bytes.is_some());
}

#[test]
fn crate_finds_a_renamed_or_re_exported_memtrace() {
    macro_tests_2021::define_tracked!(defined);
    let reports = collect(|| {
        assert_eq!(macro_tests_2021::increment(1), 2);
        assert_eq!(block_on(macro_tests_2021::increment_later(2)), 3);
        defined();
    });
    let paths: Vec<_> = reports.iter().map(|report| &report.path).collect();
    assert_eq!(paths, ["increment/add", "increment", "increment_later", "defined"]);
}

#[test]
fn the_attribute_works_on_either_side_of_another_macro() {
    #[track_resources]
    #[tokio::main(flavor = "current_thread")]
    async fn before() {}
    #[tokio::main(flavor = "current_thread")]
    #[track_resources]
    async fn after() {}

    only(&collect(before), "before");
    only(&collect(after), "after");
}
