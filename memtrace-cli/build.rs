//! Packs plotly.js, as the `plotly` crate bundles it, for the HTML report.
//!
//! The library alone is 4.7 MB, so the page carries it gzipped and unpacks it when opened. Doing
//! this here keeps the rest of that crate out of the binary.

use std::error::Error;
use std::io::Write;
use std::path::PathBuf;
use std::{env, fs};

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::write::GzEncoder;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=build.rs");

    let scripts = plotly::Plot::offline_js_sources();
    let library = between(&scripts, ">", "</script>").ok_or("plotly bundles no script")?;
    let notice = between(library, "/**", "*/").filter(|notice| notice.contains("plotly.js"));
    let notice = notice.ok_or("plotly's first script is not plotly.js with its licence notice")?;
    let notice: Vec<_> = notice.trim().lines().map(|line| line.trim_start_matches("* ")).collect();

    let mut packed = GzEncoder::new(Vec::new(), Compression::new(4));
    packed.write_all(library.as_bytes())?;

    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or("cargo did not set OUT_DIR")?);
    fs::write(out.join("plotly.js.gz.base64"), BASE64_STANDARD.encode(packed.finish()?))?;
    fs::write(out.join("plotly-notice.txt"), notice.join(" · "))?;
    Ok(())
}

fn between<'a>(text: &'a str, start: &str, end: &str) -> Option<&'a str> {
    Some(text.split_once(start)?.1.split_once(end)?.0)
}
