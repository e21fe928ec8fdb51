//! Places in the source, as people are shown them.

/// What stands before a dependency's own directory: one of these, and one more segment.
const CARGO_CACHES: [&str; 2] = ["/registry/src/", "/git/checkouts/"];

/// `src/main.rs:14`. A dependency's file starts at its crate, or at its commit, since the way to
/// cargo's cache is longer than the rest and says nothing.
pub fn place(file: &str, line: u32) -> String {
    let in_cache = |cache| Some(file.split_once(cache)?.1.split_once('/')?.1);
    let cached = CARGO_CACHES.into_iter().find_map(in_cache);
    format!(
        "{}:{line}",
        cached.filter(|rest| file.starts_with('/') && rest.contains('/')).unwrap_or(file)
    )
}

#[cfg(test)]
mod tests {
    use super::place;

    #[test]
    fn only_the_way_to_cargos_cache_is_left_out() {
        for (file, shown) in [
            ("/home/a/.cargo/registry/src/index-1949cf/nn-0.1.0/src/mlp.rs", "nn-0.1.0/src/mlp.rs"),
            ("/opt/cargo/git/checkouts/nn-5f1c/9ab3e10/nn/src/mlp.rs", "9ab3e10/nn/src/mlp.rs"),
            ("crates/registry/src/models/bert/mlp.rs", "crates/registry/src/models/bert/mlp.rs"),
            ("/srv/registry/src/models/mlp.rs", "/srv/registry/src/models/mlp.rs"),
            ("src/main.rs", "src/main.rs"),
        ] {
            assert_eq!(place(file, 7), format!("{shown}:7"));
        }
    }
}
