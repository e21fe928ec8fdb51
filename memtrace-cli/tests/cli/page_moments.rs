//! The chart shows what was recorded and no more, and a moment is the same one wherever it is shown.

use serde_json::{Value, json};
use test_support::{GIB, MIB};

use crate::browser::Browser;
use crate::page::{
    CHART, SHOWN_FLAME_TITLE, assert_untroubled, browse, death, spot, stack_at, text, tooltip,
};
use crate::support::{Folder, Story, assert_contains, sample};

const MS: u64 = 1_000_000;

fn zoom(browser: &mut Browser, from_ns: u64, to_ns: u64) {
    let range = format!("{{ 'xaxis.range[0]': {from_ns}, 'xaxis.range[1]': {to_ns} }}");
    browser.eval(&format!("void Plotly.relayout({CHART}, {range})"));
    browser.wait_for(&format!("{CHART}.layout.yaxis.range[0] > 0"));
}

/// Steps of 10 ms that each keep 256 KiB on top of 400 MiB. The owners are read before and after.
fn slow_leak() -> Folder {
    let mut story = Story::new();
    story.heap = 400 * MIB;
    story.line(&sample(0, story.heap, GIB));
    for step in 0..100 {
        story
            .enter("step")
            .keep(MIB / 4)
            .spike(if step == 50 { 300 * MIB } else { 0 })
            .wait(8)
            .leave();
    }
    story.line(&sample(1001 * MS, story.heap, GIB));
    Folder::with(story.ended())
}

#[test]
fn between_two_samples_no_owner_is_drawn_and_the_list_says_which_reading_it_is_of() {
    let Some(mut browser) = browse(&slow_leak(), "run.jsonl") else { return };
    assert_eq!(browser.eval(&stack_at(MS))[1], json!(["load", MIB, 400 * MIB]));
    assert_eq!(browser.eval(&stack_at(300 * MS)), json!([]));
    browser.click_at(&spot(300 * MS, 100 * MIB));
    assert_contains(
        &text(&mut browser, ".basis"),
        "Owners were not read then. This is who held 400 MiB, 30",
    );
    assert_untroubled(&browser);
}

#[test]
fn a_zoom_to_one_step_tells_its_entry_from_its_exit() {
    let Some(mut browser) = browse(&slow_leak(), "run.jsonl") else { return };
    zoom(&mut browser, 719 * MS, 732 * MS);
    browser.hover(&spot(721 * MS, 418 * MIB));
    assert_contains(&tooltip(&mut browser, "entering"), "heap 418.00");
    browser.hover(&spot(730 * MS, 418 * MIB + MIB / 4));
    assert_contains(&tooltip(&mut browser, "leaving"), "heap 418.25");
    let bar =
        browser.eval(&format!("{CHART}.data.find(it => it.name === 'finished').hovertext[1]"));
    assert_contains(bar.as_str().unwrap(), "heap: net +256 KiB, peak +256 KiB");
    assert_untroubled(&browser);
}

#[test]
fn a_click_lists_the_moment_that_hover_showed_and_the_view_follows_the_arrow_keys() {
    let Some(mut browser) = browse(&slow_leak(), "run.jsonl") else { return };
    browser.click(".landmarks button:last-child");
    let beside_the_spike = spot(520 * MS, 700 * MIB);
    browser.hover(&beside_the_spike);
    assert_contains(&tooltip(&mut browser, "peak in"), "heap 713 MiB");
    browser.click_at(&beside_the_spike);
    assert_contains(&text(&mut browser, ".moment h3"), "713 MiB at ≈506 ms");
    browser.press("ArrowRight");
    assert_eq!(text(&mut browser, ".place"), "leaving step");

    zoom(&mut browser, 719 * MS, 732 * MS);
    let is_in_view = "!document.querySelector('.cursor').hidden";
    assert_eq!(browser.eval(is_in_view), true);
    (0..12).for_each(|_| browser.press("ArrowRight"));
    browser.wait_for(&format!("{CHART}.layout.xaxis.range[0] > 750e6 && {is_in_view}"));
    assert_untroubled(&browser);
}

#[test]
fn past_the_cap_a_peak_of_microseconds_has_an_area_and_every_colour_has_a_key() {
    let folder = Folder::with(include_str!("../fixtures/format-2.jsonl"));
    let Some(mut browser) = browse(&folder, "run.jsonl") else { return };
    browser.eval("[...document.querySelectorAll('.landmarks button')].find(it => it.textContent === 'Peak').click()");
    assert_eq!(text(&mut browser, ".owners li:first-child b"), "900 MiB");
    let pixels = format!(
        "(({{ x, y }}, axis) => (at => axis.l2p(x[at + 1]) - axis.l2p(x[at]))(y.findIndex(it => it > 9e8)))\
         ({CHART}.data.find(it => it.meta === 'load'), {CHART}._fullLayout.xaxis)"
    );
    assert!(browser.eval(&pixels).as_f64() >= Some(3.0));
    let (drawn, key) = (
        browser.eval(&format!("{CHART}.data.flatMap(it => it.meta ?? [])")),
        browser.texts(".key li"),
    );
    let list = |value: &Value| value.as_array().unwrap().clone();
    assert!(list(&drawn).iter().all(|owner| list(&key).contains(owner)), "{drawn} {key}");
    assert_untroubled(&browser);
}

#[test]
fn an_owner_that_a_zoom_cuts_off_leaves_the_picture_and_the_key() {
    let Some(mut browser) = browse(&Folder::with(death()), "run.jsonl") else { return };
    zoom(&mut browser, 40_000 * MS, 50_000 * MS);
    assert_eq!(
        browser.eval(&format!("{CHART}.data.flatMap(it => it.meta ?? [])")),
        json!(["step/forward"])
    );
    let key = text(&mut browser, ".key li");
    assert!(!key.contains("load") && key.contains("what lies below it is not drawn"), "{key}");
    assert_untroubled(&browser);
}

#[test]
fn rss_that_peaks_in_one_call_and_stays_has_that_calls_time() {
    let mut story = Story::new();
    story.enter("load").rss = 900 * MIB;
    story.leave().wait(5000).enter("serve").rss += 64 << 10;
    let Some(mut browser) = browse(&Folder::with(story.leave().ended()), "run.jsonl") else {
        return;
    };
    let (time, place) = (text(&mut browser, ".moment h3"), text(&mut browser, ".place"));
    assert_eq!(time.ends_with(" ms"), place.contains("load"), "{time}, {place}");
    assert_eq!(browser.texts(SHOWN_FLAME_TITLE), json!([]));
    assert_untroubled(&browser);
}

#[test]
fn a_click_on_an_owner_opens_its_stacks_at_the_moment_that_is_listed() {
    let Some(mut browser) = browse(&Folder::with(death()), "run.jsonl") else { return };
    browser.click(".landmarks button:nth-child(2)");
    assert_contains(&text(&mut browser, SHOWN_FLAME_TITLE), "at its peak");
    browser.click_at(&spot(10_200 * MS, GIB));
    assert_eq!(browser.texts(SHOWN_FLAME_TITLE), json!([]));

    browser.click(".owners li:nth-child(2) button");
    assert_eq!(text(&mut browser, ".landmarks [aria-pressed=true]"), "Out of memory");
    assert_contains(&text(&mut browser, SHOWN_FLAME_TITLE), "when 1.50 GiB was refused");
    assert_contains(
        &text(&mut browser, ".stacks:not([hidden]) .flame-detail"),
        "5.86 GiB (39.4%)  forward",
    );
    browser.eval(
        "(it => (it.value = 'step/forward', it.dispatchEvent(new Event('input'))))\
         (document.querySelector('.stacks:not([hidden]) input'))",
    );
    assert_eq!(text(&mut browser, ".stacks:not([hidden]) .match"), "forward");
    assert_untroubled(&browser);
}

#[test]
fn on_a_dark_phone_a_long_name_is_whole_and_the_bars_around_it_can_be_read() {
    let name = "forward_with_a_name_that_is_far_too_long_for_one_line_of_a_phone";
    let folder = Folder::with(death().replace("forward", name));
    let Some(mut browser) = browse(&folder, "run.jsonl") else { return };
    browser.use_the_dark_theme();
    browser.resize(375, 2400);
    browser.wait_for(&format!(
        "{CHART}.layout.width < 375 && {CHART}.layout.paper_bgcolor === '#181d26'"
    ));
    browser.click(".owners li:nth-child(2) button");
    let shown = |selector| format!("document.querySelector('.stacks:not([hidden]) {selector}')");
    let is_whole = format!(
        "(it => it.textContent.endsWith('{name}') && it.scrollWidth <= it.clientWidth)({})",
        shown(".flame-detail span")
    );
    assert_eq!(browser.eval(&is_whole), true);

    let contrast = format!(
        "(({{ color, backgroundColor, opacity }}, light) => opacity * light(color) / light(backgroundColor))\
         (getComputedStyle({}), rgb => rgb.match(/\\d+/g).reduce((sum, it, at) => \
          sum + [0.2126, 0.7152, 0.0722][at] * ((it / 255 + 0.055) / 1.055) ** 2.4, 0.05))",
        shown(".outer")
    );
    assert!(browser.eval(&contrast).as_f64() >= Some(4.5));
    assert_untroubled(&browser);
}
