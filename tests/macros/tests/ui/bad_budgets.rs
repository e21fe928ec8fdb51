use memtrace::track_resources;

#[track_resources(budget(heap = "10 XB"))]
fn unknown_unit() {}

#[track_resources(budget(rss = "10"))]
fn no_unit() {}

#[track_resources(budget(heap = 1024))]
fn no_quotes() {}

#[track_resources(budget(time = "-5 ms"))]
fn negative() {}

#[track_resources(budget(time = "5 MiB"))]
fn size_for_a_time() {}

#[track_resources(budget(heap = "80%"))]
fn share_of_the_heap() {}

#[track_resources(budget(vram = "180%"))]
fn more_than_the_whole() {}

#[track_resources(budget(vram = "99999999 TiB"))]
fn too_large() {}

#[track_resources(budget(ram = "1 GiB"))]
fn unknown_figure() {}

#[track_resources(budget(rss = "1 GiB", rss = "50%"))]
fn repeated() {}

#[track_resources(budget())]
fn empty() {}

#[track_resources(budget = "1 GiB")]
fn not_a_list() {}

#[track_resources(fast, budget(vram = "80%"))]
fn fast_cannot_see_vram() {}

#[track_resources(fast, budget(rss = "80%"))]
fn fast_cannot_see_rss() {}

// The function is still there to be called.
fn main() {
    unknown_unit();
}
