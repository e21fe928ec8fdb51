//! Embeds texts of growing length with all-MiniLM-L6-v2 under memtrace, on the CPU.
//!
//! ```text
//! eval "$(../install onnxruntime)"    # sets ORT_DYLIB_PATH and MINILM_ONNX
//! cargo run --example embed
//! cargo run --example embed -- --leak    # with a leak to find
//! ```

use std::error::Error;

use memtrace::{resource_scope, track_resources};
use ort::session::Session;
use ort::value::{DynValue, Tensor};

#[global_allocator]
static ALLOC: memtrace::Allocator = memtrace::Allocator::system();
memtrace::track_malloc!();

const BATCHES: usize = 21;
const TEXTS: usize = 2;
const WIDTH: usize = 384;

/// The hidden state of every token in a batch. The tokens are made up, to need no tokenizer.
#[track_resources(fields(tokens))]
fn encode(session: &mut Session, tokens: usize) -> ort::Result<DynValue> {
    let input = |value: fn(usize) -> i64| {
        Tensor::from_array(([TEXTS, tokens], (0..TEXTS * tokens).map(value).collect::<Vec<_>>()))
    };
    let mut outputs = session.run(ort::inputs![
        "input_ids" => input(|position| 2000 + position as i64)?,
        "attention_mask" => input(|_| 1)?,
        "token_type_ids" => input(|_| 0)?,
    ])?;
    outputs.remove("last_hidden_state").ok_or_else(|| ort::Error::new("the model is not MiniLM"))
}

/// Each text's embedding: the mean of its tokens' states.
fn average(states: &DynValue, tokens: usize) -> ort::Result<Vec<Vec<f32>>> {
    let (_, states) = states.try_extract_tensor::<f32>()?;
    let mean = |text: &[f32]| {
        let of_column = |column| text[column..].iter().step_by(WIDTH).sum::<f32>() / tokens as f32;
        (0..WIDTH).map(of_column).collect()
    };
    Ok(states.chunks(tokens * WIDTH).map(mean).collect())
}

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let leak = arguments == ["--leak"];
    if !leak && !arguments.is_empty() {
        eprintln!("error: expected --leak or no argument, not {arguments:?}");
        std::process::exit(1);
    }
    let model = std::env::var_os("MINILM_ONNX")
        .ok_or("set MINILM_ONNX to the file onnx/model.onnx of Xenova/all-MiniLM-L6-v2")?;

    let _memtrace = memtrace::init();
    let environment = ort::init().build()?;
    let mut session =
        resource_scope!("load", { Session::builder(&environment)?.commit_from_file(model)? });
    memtrace_ort::track_cpu_arena(&session)?;

    let (mut embeddings, mut kept) = (Vec::new(), Vec::new());
    // Texts are sorted by length to save padding, so the arena grows for as long as the job runs.
    for tokens in (1..=BATCHES).map(|batch| 24 * batch) {
        let _scope = resource_scope!("batch");
        let states = encode(&mut session, tokens)?;
        embeddings.extend(resource_scope!("average", { average(&states, tokens)? }));
        if leak {
            // The mistake: an output is a block of the arena, for as long as it is kept.
            kept.push(states);
        }
    }
    println!("{} embeddings of {} numbers", embeddings.len(), embeddings[0].len());
    Ok(())
}
