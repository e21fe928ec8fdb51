//! The page of `memtrace report --html`, in a browser.

use serde_json::{Value, json};
use test_support::{GIB, MIB};

use crate::browser::{Browser, middle_of};
use crate::support::{Folder, HOSTILE, Story, assert_contains, card, refusal};

pub const CHART: &str = "document.querySelector('.chart')";
pub const SHOWN_FLAME_TITLE: &str = ".stacks:not([hidden]) h2";

pub fn browse(folder: &Folder, files: &str) -> Option<Browser> {
    let ran = folder.run(&format!("report --html report.html {files}"));
    assert_eq!(ran.code, 0, "{}", ran.stderr);
    let mut browser = Browser::open(&folder.path("report.html"))?;
    browser.wait_for("document.querySelector('.timeline[data-drawn]') !== null");
    Some(browser)
}

/// An expression for where the first chart has a time and a level.
pub fn spot(at_ns: u64, bytes: u64) -> String {
    format!(
        "(({{ xaxis, yaxis }}, box) => [box.x + xaxis._offset + xaxis.l2p({at_ns}), \
            box.y + yaxis._offset + yaxis.l2p({bytes})])({CHART}._fullLayout, {CHART}.getBoundingClientRect())"
    )
}

/// An expression for the owners that the first chart draws at a time, each with its bottom and its top.
pub fn stack_at(at_ns: u64) -> String {
    format!(
        "{CHART}.data.filter(it => it.meta).flatMap(({{ meta, x, y }}) => x.flatMap((from, index) => \
            index % 5 === 0 && from <= {at_ns} && {at_ns} < x[index + 2] ? [[meta, y[index], y[index + 1]]] : []))"
    )
}

pub fn tooltip(browser: &mut Browser, awaited: &str) -> String {
    browser.wait_for(&format!(
        "document.querySelector('.hoverlayer').textContent.includes({awaited:?})"
    ));
    text(browser, ".hoverlayer")
}

pub fn text(browser: &mut Browser, selector: &str) -> String {
    let texts = browser.texts(selector);
    texts.as_array().unwrap().iter().filter_map(Value::as_str).collect::<Vec<_>>().join("\n")
}

#[track_caller]
pub fn assert_untroubled(browser: &Browser) {
    assert_eq!(browser.trouble, [] as [Value; 0]);
}

/// A card that fills for a minute, and runs out.
pub fn death() -> String {
    let held =
        |second: u64| card(&[("load", 9 * GIB), ("step/forward", second * 100 * MIB)], &json!({}));
    let mut story = Story::new();
    story.enter("step").enter("forward");
    for second in 1..60 {
        let at_ns = second * 1_000_000_000;
        story.line(&json!({ "type": "sample", "at_ns": at_ns, "holdings": [held(second)] }));
    }
    let at_ns = 60_000_000_000;
    story.line(
        &json!({ "type": "peak", "at_ns": at_ns, "path": "step/forward", "holdings": held(60) }),
    );
    story.line(&refusal(at_ns, false, &held(60))).killed()
}

#[test]
fn the_owners_are_stacked_and_listed_once_and_a_click_lists_another_moments() {
    let folder = Folder::with(death());
    let Some(mut browser) = browse(&folder, "run.jsonl") else { return };
    assert_eq!(
        browser.eval(&stack_at(10_000_000_000)),
        json!([["load", 0, 9 * GIB], ["step/forward", 9 * GIB, 9 * GIB + 1000 * MIB]])
    );

    assert_eq!(text(&mut browser, ".landmarks [aria-pressed=true]"), "Out of memory");
    assert_eq!(text(&mut browser, ".place"), "1.50 GiB was refused in step/forward, batch=24");
    assert_eq!(text(&mut browser, ".owners b"), "9.00 GiB\n5.86 GiB");
    assert_eq!(browser.eval("document.body.innerText.split('5.86 GiB').length - 1"), 1);
    assert_contains(&text(&mut browser, SHOWN_FLAME_TITLE), "when 1.50 GiB was refused");

    browser.click_at(&spot(10_200_000_000, GIB));
    assert_eq!(text(&mut browser, ".moment h3"), "9.98 GiB at 10.00 s");
    let owners = ["load9.00 GiBsrc/model.rs:4190%", "step/forward1000 MiBsrc/model.rs:4110%"];
    assert_eq!(browser.texts(".owners li"), json!(owners));
    assert_untroubled(&browser);
}

#[test]
fn values_show_on_hover_the_limit_can_be_brought_in_and_the_tree_sorts() {
    let mut story = Story::new();
    story.enter("load").spike(8 * MIB).leave();
    for step in 0..60 {
        story.enter("step").enter("forward").keep(4 * MIB).leave();
        story.enter("backward").spike(if step == 30 { 899 * MIB } else { MIB }).leave().leave();
    }
    story.enter("save").enter("write").leave();
    let folder = Folder::with(story.killed());
    let Some(mut browser) = browse(&folder, "run.jsonl") else { return };
    assert_contains(&text(&mut browser, "footer"), "Plotly, Inc.");

    browser.hover(&spot(185_500_000, GIB));
    assert_eq!(tooltip(&mut browser, "peak in"), "heap 1.00 GiB (12.5%)peak in step/backward");
    browser.hover(&middle_of(".barlayer .point"));
    assert_eq!(tooltip(&mut browser, "load"), "load1.00 msheap: net +0 B, peak +8.00 MiB");

    assert!(!text(&mut browser, ".annotation").contains("limit"));
    browser.click(".tools input");
    browser.wait_for(&format!("{CHART}.textContent.includes('limit 8.00 GiB')"));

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
    assert_untroubled(&browser);
}

#[test]
fn a_zoom_rescales_the_memory_tells_time_as_a_clock_does_and_says_what_was_merged() {
    let mut story = Story::new();
    story.heap = 4 * GIB;
    for _ in 0..5000 {
        story.enter("step").wait(110).spike(30 * MIB).leave();
    }
    let folder = Folder::with(story.ended());
    let Some(mut browser) = browse(&folder, "run.jsonl") else { return };
    assert_contains(&text(&mut browser, ".xtick"), "1 min\n2 min");

    browser.drag(&spot(500_000_000_000, GIB), &spot(550_000_000_000, GIB));
    browser.wait_for(&format!("{CHART}.layout.xaxis.range[0] > 490e9"));
    // To one step.
    browser.eval(&format!(
        "void Plotly.relayout({CHART}, {{ 'xaxis.range[0]': 525e9, 'xaxis.range[1]': 525.11e9 }})"
    ));
    browser.wait_for(&format!(
        "{CHART}.layout.xaxis.range[0] > 520e9 && {CHART}.layout.xaxis.range[0] < 525e9"
    ));
    assert_contains(&text(&mut browser, ".key .urgent"), "merged into stretches of 537 ms");
    assert_contains(&text(&mut browser, ".xtick"), "8 min 44.5 s\n8 min 45.0 s");
    let height = format!("{}[1] - {}[1]", spot(0, 4 * GIB), spot(0, 4 * GIB + 30 * MIB));
    assert!(browser.eval(&height).as_f64() > Some(150.0));
    assert_eq!(browser.eval(&format!("new Set({CHART}.data[0].y).size")), 2);

    browser.click("[data-act=all]");
    browser.wait_for(&format!(
        "{CHART}.layout.xaxis.range[0] === 0 && {CHART}.layout.yaxis.range[0] === 0"
    ));
    assert_untroubled(&browser);
}

#[test]
fn of_many_killed_ranks_the_fullest_leads_and_each_row_opens_its_section() {
    let folder = Folder::new();
    for rank in 0..32 {
        let mut story = Story::of_rank(rank);
        let bytes = if rank == 19 { 7 * GIB } else { GIB };
        folder.write(
            &rank.to_string(),
            story.enter("step").keep(bytes).leave().enter("step").killed(),
        );
    }
    let files = (0..32).map(|rank| rank.to_string()).collect::<Vec<_>>().join(" ");
    let Some(mut browser) = browse(&folder, &files) else { return };
    let in_sight =
        "[...document.querySelectorAll('article')].filter(it => it.checkVisibility()).length";
    assert_eq!(browser.eval(in_sight), 2, "its ending, and its peak");
    assert_eq!(text(&mut browser, ".lead-rank a"), "rank 19");
    assert_contains(&text(&mut browser, ".job"), "32 cut short; fullest: rank 19");
    assert_contains(&text(&mut browser, "details:first-of-type[open] summary"), "rank 19");
    assert_eq!(browser.eval(&format!("{CHART}.getBoundingClientRect().y < 900")), true);

    assert_contains(&text(&mut browser, ".job a[href='#run-19']"), "fullest: rank 19");
    browser.click(".ranks a[href='#run-20']");
    browser.wait_for("document.querySelector('#run-20[open] .timeline[data-drawn]') !== null");
    assert_contains(&text(&mut browser, ":target summary"), "rank 20");
    assert_untroubled(&browser);
}

#[test]
fn on_a_phone_names_stay_by_their_figures_and_a_swipe_on_the_chart_scrolls() {
    let folder = Folder::with(Story::training(40, MIB, MIB).enter("save").killed());
    let Some(mut browser) = browse(&folder, "run.jsonl") else { return };
    browser.resize(375, 700);
    browser.wait_for(&format!(
        "{CHART}.layout.width < 375 && document.documentElement.scrollWidth <= 375"
    ));

    let left = "document.querySelector('.tree tbody th').getBoundingClientRect().x";
    let before = browser.eval(left);
    assert_eq!(
        browser.eval(
            "(it => (it.scrollLeft = 200, it.scrollLeft))(document.querySelector('.scroll'))"
        ),
        200
    );
    assert_eq!(browser.eval(left), before);

    browser.eval(&format!("{CHART}.scrollIntoView({{ block: 'end' }})"));
    let top = browser.eval("scrollY");
    browser.swipe_up(&spot(80_000_000, 5 * MIB));
    browser.wait_for(&format!("scrollY > {top} + 20"));
    assert_untroubled(&browser);
}

#[test]
fn red_is_explained_and_kept_for_calls_that_are_known_to_have_been_open() {
    let mut story = Story::new();
    story.enter("warm up").leave();
    let whole = story.enter("step").leave().enter("step").enter("first").killed();
    let closing = whole.lines().nth(2).unwrap();
    let folder = Folder::with(whole.replace(closing, "{\"type\":\"scope\",damaged}"));
    let Some(mut browser) = browse(&folder, "run.jsonl") else { return };

    assert_contains(&text(&mut browser, ".key"), "open when the run ended");
    assert_contains(&text(&mut browser, ".key"), "may be on a damaged line");
    let starts = |name| format!("{CHART}.data.find(it => it.name === '{name}').base");
    assert_eq!(browser.eval(&starts("open")), json!([4_000_000, 5_000_000]));
    assert_eq!(browser.eval(&starts("lost")), json!([0]));
    assert_eq!(browser.texts(".tree .open th"), json!(["step", "first"]));
    assert_untroubled(&browser);
}

#[test]
fn eight_devices_and_the_host_each_have_a_chart_of_their_own() {
    let device = |ordinal: u64| {
        json!({
            "device": format!("cuda:{ordinal}"), "vram_source": "pool", "vram_total_bytes": 16 * GIB,
            "vram_peak_bytes": (1 + ordinal) * GIB, "vram_peak_exact": true, "synced": true,
        })
    };
    let mut story = Story::new();
    story
        .enter("step")
        .keep(30 * MIB)
        .leave_with(&json!({ "devices": (0..8).map(device).collect::<Value>() }));
    let folder = Folder::with(story.ended());
    let Some(mut browser) = browse(&folder, "run.jsonl") else { return };
    let lines = format!("{CHART}.data.filter(it => it.line)");
    assert_eq!(browser.eval(&format!("{lines}.map(it => it.name)")), json!(["cuda:7 VRAM"]));

    browser.click(".tiles button:nth-child(9)");
    browser.wait_for(&format!("{lines}.map(it => it.name).join() === 'heap,RSS'"));
    assert_eq!(browser.eval(&format!("new Set({lines}.map(it => it.line.color)).size")), 2);
    assert_untroubled(&browser);
}

#[test]
fn names_stay_text_in_the_page() {
    let folder = Folder::new();
    for (rank, name) in [(0, HOSTILE), (1, "<b>x</b>&lt;")] {
        let mut story = Story::of_rank(rank);
        for size in [4, 1, 2] {
            story.enter(name).spike(size * GIB).leave_with(&json!({ "fields": { name: size } }));
        }
        let mut held = card(&[(name, GIB)], &json!({}));
        held["owners"][0]["file"] = json!(name);
        story.enter(name).line(&refusal(9_000_000, false, &held));
        folder.write(
            &rank.to_string(),
            story.killed().replace("\"node\"", &json!(HOSTILE).to_string()),
        );
    }
    let Some(mut browser) = browse(&folder, "1 0") else { return };
    browser.wait_for("document.querySelector('.growth[data-drawn]') !== null");

    let shown = r#"</script><img src=x onerror="window.ran=1">&amp;'\n\u{1b}[31m\u{9b}"#;
    for part in
        [".answer", ".tree tbody th", ".owners", ".key", ".annotation", ".xtitle", "summary"]
    {
        assert_contains(&text(&mut browser, part), shown);
    }
    browser.click("details:not([open]) summary");
    browser.wait_for("document.querySelectorAll('.timeline[data-drawn]').length === 2");
    assert_contains(&text(&mut browser, "details + details .annotation"), "<b>x</b>&lt;");
    assert_eq!(browser.eval("[document.images.length, 'ran' in window]"), json!([0, false]));
    assert_untroubled(&browser);
}
