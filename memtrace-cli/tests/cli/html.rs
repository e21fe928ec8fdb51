//! `memtrace report --html`: the data that the page holds, and the page in a browser.

use serde_json::{Value, json};
use test_support::{GIB, MIB};

use crate::browser::{Browser, middle_of};
use crate::support::{Folder, HOSTILE, Story, assert_contains, device, pluck};

/// The page's size, and the data for its first chart.
pub fn chart(folder: &Folder, files: &str) -> (usize, Value) {
    let page = folder.run(&format!("report --html - {files}")).quiet().stdout;
    let (_, data) = page.split_once(r#"<script type="application/json">"#).unwrap();
    (page.len(), serde_json::from_str(data.split_once("</script>").unwrap().0).unwrap())
}

/// The bytes and the scope of each point of the heap's line that is above `floor`.
fn spikes(chart: &Value, floor: u64) -> Value {
    let points = chart["lines"][0]["points"].as_array().unwrap().iter();
    let high = points.filter(|point| point[1].as_u64().unwrap() > floor);
    high.map(|point| json!([point[1], chart["paths"][point[3].to_string()]])).collect()
}

fn browse(folder: &Folder, files: &str) -> Option<Browser> {
    folder.run(&format!("report --html report.html {files}")).quiet();
    Browser::open(&folder.path("report.html"))
}

/// The tooltip, once the mouse is on the highest point of the heap's line.
fn hover_on_the_peak(browser: &mut Browser) -> String {
    browser.hover(
        "(chart => {
            const { x, y } = chart.data.find(trace => trace.name === 'heap');
            const peak = y.indexOf(Math.max(...y));
            const { xaxis, yaxis2: yaxis } = chart._fullLayout, box = chart.getBoundingClientRect();
            return [box.x + xaxis._offset + xaxis.l2p(x[peak]), box.y + yaxis._offset + yaxis.l2p(y[peak])];
        })(document.querySelector('.chart'))",
    );
    tooltip(browser, "peak in")
}

fn tooltip(browser: &mut Browser, awaited: &str) -> String {
    browser.wait_for(&format!(
        "document.querySelector('.hoverlayer').textContent.includes({awaited:?})"
    ));
    browser.texts(".hoverlayer")[0].as_str().unwrap().to_owned()
}

#[test]
fn thinning_keeps_every_lone_peak_once_and_counts_every_call() {
    let mut story = Story::new();
    story.enter("epoch");
    for step in 0..10_000 {
        let scratch = if step % 2500 == 1234 { GIB + step } else { step % 7 * MIB };
        story.enter("step").spike(scratch).leave();
    }
    let (_, chart) = chart(&Folder::with(story.leave().ended()), "run.jsonl");

    let expected = [1234, 3734, 6234, 8734].map(|step| json!([MIB + GIB + step, "epoch/step"]));
    assert_eq!(spikes(&chart, GIB), json!(expected));
    assert!(chart["lines"][0]["points"].as_array().unwrap().len() <= 4096);
    let bars = chart["lanes"][1]["bars"].as_array().unwrap();
    assert!(bars.len() <= 1024);
    assert_eq!(bars.iter().map(|bar| bar[2].as_u64().unwrap()).sum::<u64>(), 10_000);
}

#[test]
fn a_page_of_many_ranks_and_names_stays_under_five_megabytes_and_keeps_the_peak() {
    let folder = Folder::new();
    let mut story = Story::new();
    for step in 0..1500 {
        let scratch = if step == 1400 { GIB } else { step % 7 * MIB };
        let name = format!("layer {}", if step % 2 == 0 { step % 50 } else { step });
        story.enter(&name).spike(scratch).leave();
    }
    let recording = story.ended();
    let ranks = (0..16).map(|rank| {
        folder.write(
            &rank.to_string(),
            recording.replacen("\"rank\":0", &format!("\"rank\":{rank}"), 1),
        );
        rank.to_string()
    });

    let (bytes, chart) = chart(&folder, &ranks.collect::<Vec<_>>().join(" "));
    assert!(bytes < 5_000_000, "{bytes}");
    assert_eq!(spikes(&chart, GIB), json!([[GIB + MIB, "layer 0"]]));
}

#[test]
fn a_capped_recording_is_drawn_from_its_oldest_report_with_every_peak_in_view() {
    let mut story = Story::new();
    story.line(&json!({ "type": "dropped", "bytes": 1 })).enter("epoch").spike(GIB);
    story.enter("step").leave().leave();
    let (_, chart) = chart(&Folder::with(story.ended()), "run.jsonl");
    assert_eq!([&chart["start_ns"], &chart["lines"][0]["points"][0][0]], [3_000_000; 2]);
    assert_eq!(spikes(&chart, GIB), json!([[GIB + MIB, "epoch"]]));
}

#[test]
fn a_device_has_its_own_limit_and_a_lower_bound_is_marked() {
    let story = Story::new().enter("step").leave_with(&device(3 * GIB, 4 * GIB, false)).ended();
    let folder = Folder::with(story);
    let (_, chart) = chart(&folder, "run.jsonl");
    assert_eq!(pluck(&chart["lines"], "limit_bytes"), json!([4 * GIB, 8 * GIB, 8 * GIB]));
    assert_eq!(chart["lines"][0]["points"][0], json!([500_000, 3 * GIB, "bound", 0]));
    let page = folder.run("report --html - run.jsonl").stdout;
    assert_contains(&page, ">≥3.00 GiB</td>");
    assert_contains(&page, ">≥75.00%</td>");
}

#[test]
fn the_page_works_offline_with_verdicts_first_values_on_hover_and_a_sortable_tree() {
    let mut story = Story::new();
    story.enter("load").spike(8 * MIB).leave();
    for step in 0..60 {
        story.enter("step").enter("forward").keep(4 * MIB).leave();
        story.enter("backward").spike(if step == 30 { 899 * MIB } else { MIB }).leave().leave();
    }
    story.enter("save").enter("write").leave();
    let folder = Folder::with(story.killed());
    let Some(mut browser) = browse(&folder, "run.jsonl") else { return };

    let verdicts = browser.texts("h1 + .verdicts li");
    assert_contains(verdicts[0].as_str().unwrap(), "LEAK step: heap +4.00 MiB a call");
    assert_contains(
        verdicts[1].as_str().unwrap(),
        "open when the run ended: save\nlast known memory",
    );
    assert_contains(&browser.texts("footer").to_string(), "Plotly, Inc.");

    assert_contains(&hover_on_the_peak(&mut browser), "heap 1.00 GiB (12.5%)peak in step/backward");
    browser.hover(&middle_of(".barlayer .point"));
    assert_eq!(tooltip(&mut browser, "load"), "load1.00 ms");

    assert_eq!(browser.texts(".annotation"), json!(["↑ limit 8.00 GiB"]));
    browser.click("figcaption input");
    browser.wait_for("document.querySelector('.annotation').textContent === 'limit 8.00 GiB'");

    // `save` has no figures, so it comes last either way.
    let (peak_heap, scope) = ("button[title^='The most that one call']", ".tree button");
    let orders = [
        (peak_heap, ["step", "backward", "forward", "load", "save", "write"]),
        (peak_heap, ["load", "step", "forward", "backward", "save", "write"]),
        ("button[title^='Finished']", ["step", "forward", "backward", "load", "save", "write"]),
        (scope, ["load", "step", "forward", "backward", "save", "write"]),
    ];
    for (button, order) in orders {
        browser.click(button);
        assert_eq!(browser.texts(".tree tbody th"), json!(order));
    }

    browser.resize(380);
    browser.wait_for("document.documentElement.scrollWidth <= 380");
    assert_eq!(browser.trouble, [] as [Value; 0]);
}

#[test]
fn names_stay_text_in_the_page_and_each_rank_is_drawn_when_opened() {
    let folder = Folder::new();
    for (rank, name) in [(0, HOSTILE), (1, "<b>x</b>&lt;")] {
        let mut story = Story::of_rank(rank);
        story.enter(name).spike((2 - u64::from(rank)) * GIB).leave().enter(name);
        folder.write(
            &rank.to_string(),
            story.killed().replace("\"node\"", &json!(HOSTILE).to_string()),
        );
    }
    let Some(mut browser) = browse(&folder, "1 0") else { return };

    let shown = r#"</script><img src=x onerror="window.ran=1">&amp;'\n\u{1b}[31m\u{9b}"#;
    assert_eq!(browser.texts("details[open] .tree tbody th"), json!([shown]));
    assert_contains(browser.texts(".verdicts li")[0].as_str().unwrap(), shown);
    assert_contains(&browser.texts(".verdicts").to_string(), "fullest: rank 0");
    assert_contains(&hover_on_the_peak(&mut browser), shown);

    browser.click("details:not([open]) summary");
    browser.wait_for("document.querySelectorAll('figure[data-drawn]').length === 2");
    assert_eq!(browser.texts("details + details .ytick"), json!(["<b>x</b>&lt;"]));
    assert_eq!(browser.eval("[document.images.length, 'ran' in window]"), json!([0, false]));
    assert_eq!(browser.trouble, [] as [Value; 0]);
}

#[test]
fn a_run_too_short_to_judge_gets_no_clean_bill() {
    let page =
        |story: &mut Story| Folder::with(story.killed()).run("report --html - run.jsonl").stdout;
    let short = page(&mut Story::training(4, MIB, 200 * MIB));
    assert_contains(&short, "too few calls to judge: heap +200 MiB a call");
    assert!(!short.contains("no leak found"));
    assert_contains(&page(&mut Story::training(40, MIB, 0)), "no leak found");
}
