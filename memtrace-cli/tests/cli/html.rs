//! `memtrace report --html`: what the page says, and the data that it holds.

use std::hint::black_box;

use memtrace::layer::Recorder;
use memtrace::resource_scope;
use serde_json::{Value, json};
use test_support::{GIB, MIB, isolated};
use tracing_subscriber::prelude::*;

use crate::support::{Folder, Story, assert_contains, card, device, pluck, refusal, sample};

fn page(folder: &Folder, files: &str) -> String {
    folder.run(&format!("report --html - {files}")).quiet().stdout
}

/// The data of each figure of a class.
fn figures(page: &str, class: &str) -> Vec<Value> {
    let data = |figure: &str| {
        let (_, data) = figure.split_once(r#"<script type="application/json">"#).unwrap();
        serde_json::from_str(data.split_once("</script>").unwrap().0).unwrap()
    };
    page.split(&format!(r#"<figure class="{class} "#)).skip(1).map(data).collect()
}

/// The page's size, and the data for its first chart.
pub fn chart(folder: &Folder, files: &str) -> (usize, Value) {
    let page = page(folder, files);
    (page.len(), figures(&page, "timeline").remove(0))
}

/// What the page says before its first chart, without the markup.
fn answer(page: &str) -> String {
    let (_, rest) = page.split_once(r#"<section class="answer">"#).unwrap();
    let pieces = rest.split_once("</section>").unwrap().0.split('<');
    let texts = pieces.filter_map(|piece| Some(piece.split_once('>')?.1.trim()));
    texts.filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n")
}

/// The bytes and the scope of each point of the heap's line that is above `floor`.
fn spikes(chart: &Value, floor: u64) -> Value {
    let points = chart["lines"][0]["points"].as_array().unwrap().iter();
    let high = points.filter(|point| point[1].as_u64().unwrap() > floor);
    high.map(|point| json!([point[1], chart["paths"][point[3].to_string()]])).collect()
}

/// What `path` held at each of a line's moments, with the moment's time and basis.
fn held_by<'a>(line: &'a Value, path: &str) -> Vec<(u64, &'a str, u64)> {
    let owner = line["names"].as_array().unwrap().iter().position(|name| name["path"] == path);
    let held = |moment: &'a Value| {
        let portion = moment[3].as_array().unwrap().iter().find(|it| it[0] == json!(owner));
        let bytes = portion.map_or(0, |it| it[1].as_u64().unwrap());
        (moment[0].as_u64().unwrap(), moment[2].as_str().unwrap(), bytes)
    };
    line["snapshots"].as_array().unwrap().iter().map(held).collect()
}

#[test]
fn the_death_comes_before_the_leak_and_the_leak_before_the_peak() {
    let said = |recording| answer(&page(&Folder::with(recording), "run.jsonl"));
    let healthy = said(Story::training(40, MIB, 0).ended());
    assert_eq!(
        healthy,
        "PEAK\nheap: 2.00 MiB (0.0% of 8.00 GiB) seen in step/forward\nno leak found"
    );

    let leak = said(Story::training(40, MIB, 4 * MIB).ended());
    assert!(leak.starts_with("LEAK\nstep: heap +4.00 MiB a call\n39 of 39 calls"), "{leak}");
    assert!(!leak.contains("PEAK") && !leak.contains("no leak"), "{leak}");

    let killed = said(Story::training(40, MIB, 4 * MIB).enter("save").killed());
    assert!(killed.starts_with("CUT SHORT\nafter 160.0 ms in save\n"), "{killed}");
    assert_contains(&killed, "LEAK\nstep");

    let held = card(&[("load", 12 * GIB), ("step", 3 * GIB)], &json!({}));
    let died = said(Story::training(40, MIB, 4 * MIB).line(&refusal(1, false, &held)).killed());
    let expected = "OUT OF MEMORY
on cuda:0 in step/forward, batch=24: 1.50 GiB was refused
with 15.0 GiB in use and a limit of 16.0 GiB, set by the card
largest owner: load (src/model.rs:41), with 12.0 GiB (80%)
note: the memory was in use
next: make the largest owner smaller, or free it sooner
LEAK";
    assert!(died.starts_with(expected) && !died.contains("PEAK"), "{died}");
}

#[test]
fn a_run_too_short_to_judge_gets_no_clean_bill() {
    let folder = Folder::with(Story::training(4, MIB, 200 * MIB).killed());
    folder.write("other", Story::of_rank(1).enter("step").leave().ended());
    let short = page(&folder, "run.jsonl other");
    assert_contains(&short, "too few calls to judge: heap +200 MiB a call");
    assert_eq!(short.matches("<td>too few calls</td>").count(), 2);
    assert!(!short.contains("no leak found") && !short.contains("<td>none</td>"));
}

#[test]
fn a_short_run_has_enough_readings_of_its_owners_for_a_chart() {
    isolated(|| {
        let block = |bytes: u64| black_box(Vec::<u8>::with_capacity(bytes as usize));
        let folder = Folder::new();
        let recorder = Recorder::new(folder.path("run.jsonl"));
        tracing_subscriber::registry().with(recorder.clone()).init();
        let (_weights, mut kept) = (resource_scope!("load", { block(50 * MIB) }), Vec::new());
        for _ in 0..30 {
            let _step = resource_scope!("step");
            kept.push(resource_scope!("forward", { block(4 * MIB) }));
            resource_scope!("backward", { drop(block(16 * MIB)) });
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
        recorder.finish();

        let (_, chart) = chart(&folder, "run.jsonl");
        let mut forward: Vec<_> =
            held_by(&chart["lines"][0], "step/forward").into_iter().map(|it| it.2).collect();
        forward.dedup();
        assert!(
            forward.len() >= 10 && forward.iter().all(|held| held % (4 * MIB) == 0),
            "{forward:?}"
        );
        let peaks = held_by(&chart["lines"][0], "step/backward");
        let peaks: Vec<_> = peaks.iter().filter(|it| it.1 == "peak").map(|it| it.2).collect();
        assert_eq!(peaks, [16 * MIB]);
    });
}

#[test]
#[expect(clippy::unused_self, reason = "only methods have a type")]
fn methods_of_one_name_have_their_types_in_every_part() {
    struct Attention;
    struct Mlp;
    impl Attention {
        #[memtrace::track_resources]
        fn forward(&self) -> Vec<u8> {
            black_box(Vec::with_capacity(8 << 20))
        }
    }
    impl Mlp {
        #[memtrace::track_resources]
        fn forward(&self) -> Vec<u8> {
            black_box(Vec::with_capacity(4 << 20))
        }
    }
    isolated(|| {
        let folder = Folder::new();
        let recorder = Recorder::new(folder.path("run.jsonl"));
        tracing_subscriber::registry().with(recorder.clone()).init();
        let _outputs = (Attention.forward(), Mlp.forward());
        recorder.finish();

        let page = page(&folder, "run.jsonl");
        let (chart, names) =
            (&figures(&page, "timeline")[0], ["Attention::forward", "Mlp::forward"]);
        assert_eq!(pluck(&chart["lanes"], "path"), json!(names));
        let bars = pluck(&figures(&page, "flame")[0]["labels"], "name");
        for (name, bytes) in names.into_iter().zip([8 * MIB, 4 * MIB]) {
            assert_eq!(held_by(&chart["lines"][0], name).last().unwrap().2, bytes);
            assert!(bars.as_array().unwrap().contains(&json!(name)), "{bars}");
        }
    });
}

#[test]
fn a_long_run_has_only_readings_and_thinning_keeps_the_highest() {
    let mut story = Story::training(40, MIB, 0);
    for second in 1..=5000 {
        let heap = if second == 3210 { 900 * MIB } else { (100 + second % 7) * MIB };
        story.line(&sample(second * 1_000_000_000, heap, GIB));
    }
    let (_, chart) = chart(&Folder::with(story.ended()), "run.jsonl");
    let held = held_by(&chart["lines"][0], "load");
    assert!((512..=1026).contains(&held.len()), "{}", held.len());
    assert!(held.iter().all(|moment| moment.1 == "sample"));
    assert!(held.contains(&(3_210_000_000_000, "sample", 899 * MIB)));
}

#[test]
fn totals_alone_give_a_line_and_no_owners() {
    let page = page(&Folder::with(Story::training(40, MIB, MIB).ended()), "run.jsonl");
    let heap = &figures(&page, "timeline")[0]["lines"][0];
    assert_eq!((&heap["snapshots"], heap["points"].as_array().unwrap().len()), (&json!([]), 200));
    assert!(figures(&page, "flame").is_empty());
}

#[test]
fn the_peak_is_plotted_against_a_field_that_it_grows_with_and_no_other() {
    let mut story = Story::new();
    for (step, batch) in (0..).zip([8, 1, 4, 2, 8, 1, 4, 2]) {
        let fields = json!({ "step": step, "batch": batch, "seed": step * 5 % 3, "name": "x" });
        story
            .enter("my step")
            .keep(MIB)
            .spike(batch * 64 * MIB)
            .leave_with(&json!({ "fields": fields }));
    }
    let page = page(&Folder::with(story.ended()), "run.jsonl");
    let dot = |batch: u64, first_step: u64| {
        let low = (batch * 64 + first_step + 2) * MIB;
        json!([batch as f64, low, low + 4 * MIB, 2, true])
    };
    let dots = [dot(8, 0), dot(4, 2), dot(2, 3), dot(1, 1)];
    let [plot] = &figures(&page, "growth")[..] else { panic!("expected one plot") };
    assert_eq!(json!([plot["field"], plot["dots"]]), json!(["batch", dots]));
    assert_contains(&page, "The largest that fits is not known: `my step` leaks");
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
    assert!(chart["lines"][0]["points"].as_array().unwrap().len() <= 8192);
    let bars = chart["lanes"][1]["bars"].as_array().unwrap();
    assert!(bars.len() <= 2048);
    assert_eq!(bars.iter().map(|bar| bar[2].as_u64().unwrap()).sum::<u64>(), 10_000);
}

/// Long names that every escape makes longer, and owners that are new in each reading.
fn crowded_run(calls: u64, samples: u64) -> String {
    let name = |number: u64| format!("{}{number}", "<&'".repeat(60));
    let mut story = Story::new();
    for call in 0..calls {
        let figures = json!({ "line": call, "fields": { "size": call * 7 % 300 } });
        let scope = if call % 2 == 0 { "step".to_owned() } else { name(call) };
        let scratch = if call == calls - 2 { GIB } else { call * 7 % 300 * MIB };
        story.enter(&scope).spike(scratch).leave_with(&figures);
    }
    for second in 0..samples {
        let names: Vec<_> = (0..20).map(|owner| name(second * 20 + owner)).collect();
        let mut held = card(&names.iter().map(|it| (&**it, MIB)).collect::<Vec<_>>(), &json!({}));
        held["device"] = json!(format!("cuda:{}", second % 8));
        let at_ns = (40 + second) * 1_000_000_000;
        story.line(&json!({ "type": "sample", "at_ns": at_ns, "holdings": [held] }));
    }
    story.enter(&"<".repeat(100_000)).killed()
}

#[test]
fn no_number_of_ranks_owners_or_paths_takes_the_page_to_five_megabytes() {
    let tiny = Story::new().enter("step").leave().ended();
    let jobs = [vec![(3, crowded_run(1500, 400))], vec![(66, crowded_run(200, 24)), (1500, tiny)]];
    for job in jobs {
        let folder = Folder::new();
        let recordings = job.iter().flat_map(|(ranks, it)| std::iter::repeat_n(it, *ranks));
        let files = recordings.enumerate().map(|(rank, recording)| {
            let recording = recording.replacen("\"rank\":0", &format!("\"rank\":{rank}"), 1);
            folder.write(&rank.to_string(), recording);
            rank.to_string()
        });
        let (bytes, chart) = chart(&folder, &files.collect::<Vec<_>>().join(" "));
        assert!((3_000_000..5_000_000).contains(&bytes), "{bytes}");
        let heap = json!({ "lines": [chart["lines"][8]], "paths": chart["paths"] });
        assert_eq!(spikes(&heap, GIB), json!([[GIB + MIB, "step"]]));
    }
}

#[test]
fn lanes_and_rows_go_to_the_largest_and_the_open_scopes_and_not_the_first() {
    let folder = Folder::new();
    for rank in 0..32 {
        let mut story = Story::of_rank(rank);
        for layer in 0..451 {
            story
                .enter(&format!("load {:?}", char::from_u32(0x4e00 + layer).unwrap()))
                .keep(MIB)
                .leave_with(&json!({ "line": layer }));
        }
        for _ in 0..10 {
            story.enter("step").enter("forward").spike(100 * MIB).leave().leave();
        }
        folder.write(&rank.to_string(), story.enter("save").enter("write").killed());
    }
    let page = page(&folder, &(0..32).map(|rank| rank.to_string()).collect::<Vec<_>>().join(" "));
    let last = page.rsplit_once("<details").unwrap().1;
    assert_contains(last, "Smaller scopes left out");
    for row in ["0\">step<", "1\">forward<", "0\">save<", "1\">write<"] {
        assert_contains(last, &format!("--depth:{row}"));
    }
    let lanes = figures(last, "timeline").remove(0)["lanes"].take();
    let paths = pluck(&lanes, "path");
    assert_eq!(paths.as_array().unwrap()[8..], ["step", "step/forward", "save", "save/write"]);
    let calls = lanes[9]["bars"].as_array().unwrap().iter().map(|bar| bar[2].as_u64().unwrap());
    assert_eq!(calls.sum::<u64>(), 10);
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
    let page = page(&folder, "run.jsonl");
    assert_contains(&page, ">≥3.00 GiB</td>");
    assert_contains(&page, ">≥75.00%</td>");
}
