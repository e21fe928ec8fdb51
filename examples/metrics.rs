//! Serves a leaking training loop's metrics to Prometheus, on this machine only.
//!
//! It trains for five minutes and leaks about 750 MiB in all. With `--fixed` it leaks nothing.
//! `alerts.yml` has the rule that tells of a leak in time.
//!
//! ```text
//! RUST_LOG=warn cargo run --release --features metrics --example metrics -- [PORT] [--fixed]
//! curl http://127.0.0.1:9464/metrics
//! ```

use std::net::{Ipv4Addr, SocketAddr};
use std::process::ExitCode;
use std::thread;
use std::time::Duration;

use memtrace::layer::Metrics;
use memtrace::{resource_scope, track_resources};
use metrics_exporter_prometheus::PrometheusBuilder;
use network::{Activations, Batch, Network};

#[global_allocator]
static ALLOC: memtrace::Allocator = memtrace::Allocator::system();

#[track_resources(fields(step))]
fn train_step(network: &mut Network, batch: &Batch, step: u32) -> Activations {
    let activations = resource_scope!("forward", { network.forward(batch) });
    let gradients = resource_scope!("backward", { network.backward(batch, &activations) });
    resource_scope!("optimizer", { network.descend(&gradients) });
    activations
}

fn main() -> ExitCode {
    let (mut port, mut fixed) = (9464, false);
    for argument in std::env::args().skip(1) {
        match argument.parse() {
            Ok(number @ 1..) => port = number,
            _ if argument == "--fixed" => fixed = true,
            _ => {
                eprintln!("error: expected a port from 1 to 65535 or --fixed, not {argument:?}");
                return ExitCode::FAILURE;
            }
        }
    }

    // The exporter's default is every interface.
    let address = SocketAddr::from((Ipv4Addr::LOCALHOST, port));
    if let Err(error) = PrometheusBuilder::new().with_http_listener(address).install() {
        eprintln!("error: cannot serve on {address}: {error}");
        return ExitCode::FAILURE;
    }
    let _memtrace = memtrace::builder().init_with(Metrics::new());
    println!("serving http://{address}/metrics");

    let (mut network, batch) = (Network::default(), Batch::new(256, 0));
    let mut history = Vec::new();
    for step in 1..=3000 {
        let activations = train_step(&mut network, &batch, step);
        if !fixed {
            history.push(activations);
        }
        thread::sleep(Duration::from_millis(100));
    }
    ExitCode::SUCCESS
}
