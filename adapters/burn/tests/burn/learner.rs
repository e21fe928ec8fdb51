//! `memtrace::init()` before a real burn-train learner.

use std::path::{Path, PathBuf};
use std::{env, fs, panic};

use burn::data::dataloader::DataLoaderBuilder;
use burn::data::dataloader::batcher::Batcher;
use burn::data::dataset::InMemDataset;
use burn::module::Module;
use burn::nn::{Linear, LinearConfig};
use burn::optim::SgdConfig;
use burn::tensor::{Device, Tensor};
use burn::train::{
    InferenceStep, Learner, RegressionOutput, SupervisedTraining, TrainOutput, TrainStep,
};
use memtrace::track_resources;
use memtrace_burn::install_experiment_log;
use test_support::{Finished, isolated, isolated_with};

#[derive(Module, Debug)]
struct Line {
    linear: Linear,
}

impl Line {
    fn fit(&self, inputs: Tensor<2>) -> RegressionOutput {
        let (outputs, targets) = (self.linear.forward(inputs.clone()), inputs * 2.0);
        let loss = (outputs.clone() - targets.clone()).abs().mean();
        RegressionOutput::new(loss, outputs, targets)
    }
}

impl TrainStep for Line {
    type Input = Tensor<2>;
    type Output = RegressionOutput;

    #[track_resources(name = "train_step")]
    fn step(&self, inputs: Tensor<2>) -> TrainOutput<RegressionOutput> {
        let fit = self.fit(inputs);
        TrainOutput::new(self, fit.loss.backward(), fit)
    }
}

impl InferenceStep for Line {
    type Input = Tensor<2>;
    type Output = RegressionOutput;

    fn step(&self, inputs: Tensor<2>) -> RegressionOutput {
        self.fit(inputs)
    }
}

struct Column;

impl Batcher<f32, Tensor<2>> for Column {
    fn batch(&self, items: Vec<f32>, device: &Device) -> Tensor<2> {
        Tensor::<1>::from_floats(&items[..], device).unsqueeze_dim(1)
    }
}

/// Three steps, and then a panic.
fn train(directory: &Path, configure: fn(SupervisedTraining<Line>) -> SupervisedTraining<Line>) {
    let device = Device::flex().autodiff();
    let loader = |device: Device| {
        let builder = DataLoaderBuilder::new(Column).batch_size(1).set_device(device);
        builder.build(InMemDataset::new(vec![1.0, 2.0, 3.0]))
    };
    let training =
        SupervisedTraining::new(directory, loader(device.clone()), loader(Device::flex()));
    let model = Line { linear: LinearConfig::new(1, 1).init(&device) };
    let result = configure(training).launch(Learner::new(model, SgdConfig::new().init(), 0.01));
    assert!(result.error.is_none());
    assert!(panic::catch_unwind(|| panic!("the loss is NaN")).is_err());
}

/// What a scenario left behind.
struct Run {
    child: Finished,
    log: String,
    recording: String,
}

/// Gives the scenario a directory that does not exist yet.
fn run(scenario: impl FnOnce(&Path)) -> Run {
    let folder = tempfile::tempdir().unwrap();
    let recording = folder.path().join("run.jsonl");
    let variables = [("MEMTRACE_RECORD", recording.to_str().unwrap()), ("RUST_LOG", "off")];
    let child = isolated_with(&variables, || {
        // The child has made a folder of its own on its way here, and will not return to drop it.
        fs::remove_dir(&folder).unwrap();
        let recording = PathBuf::from(env::var_os("MEMTRACE_RECORD").unwrap());
        scenario(&recording.with_file_name("artifacts"));
    });
    let read = |path| fs::read_to_string(path).unwrap_or_default();
    Run {
        child,
        log: read(folder.path().join("artifacts/experiment.log")),
        recording: read(recording),
    }
}

/// The lines from burn-train's training loop, without their times.
fn training_lines(log: &str) -> Vec<&str> {
    let lines = log.lines().filter(|line| line.contains("burn_train::learner::supervised"));
    lines.map(|line| line.split_once("Z ").expect(line).1).collect()
}

#[test]
fn the_log_is_as_without_memtrace_and_the_hook_summary_and_recording_all_work() {
    let alone = run(|directory| train(directory, |training| training));
    let Run { child, log, recording } = run(|directory| {
        let _memtrace = memtrace::init();
        install_experiment_log(directory).unwrap();
        log::info!(target: "wgpu_core", "chatter");
        log::debug!("chatter");
        train(directory, |training| training.with_application_logger(None));
    });

    assert!(alone.log.contains("Iteration 3"), "{}", alone.log);
    assert_eq!(training_lines(&log), training_lines(&alone.log));
    assert!(!log.contains("chatter"), "{log}");
    assert!(log.contains("PANIC => ") && log.contains("the loss is NaN"), "{log}");
    for once in ["artifacts/experiment.log", "the loss is NaN", "train_step"] {
        assert_eq!(child.lines_with(once).len(), 1, "{once}: {}", child.stderr);
    }
    let reports =
        test_support::lines_of(&recording).into_iter().filter(|line| line["type"] == "scope");
    assert_eq!(reports.filter(|line| line["path"] == "train_step").count(), 3, "{recording}");
}

/// If this fails, burn has changed, and `install_experiment_log` may no longer be needed.
#[test]
fn with_init_alone_burn_loses_its_log_and_its_hook() {
    let Run { child, log, .. } = run(|directory| {
        let _memtrace = memtrace::init();
        train(directory, |training| training);
    });
    assert_eq!(log, "");
    assert_eq!(child.lines_with("experiment.log"), [""; 0]);
}

#[test]
fn errors_name_the_file_and_the_cause_and_an_earlier_log_is_kept() {
    isolated(|| {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("experiment.log");
        fs::write(&path, "an earlier run\n").unwrap();
        let error = install_experiment_log(&path).unwrap_err().to_string();
        assert!(error.starts_with(&format!("cannot log to {}", path.display())), "{error}");

        install_experiment_log(&folder).unwrap();
        let error = install_experiment_log(&folder).unwrap_err().to_string();
        assert!(error.ends_with("has a logger already"), "{error}");
        log::warn!("goes on");
        let log = fs::read_to_string(path).unwrap();
        assert!(log.starts_with("an earlier run\n") && log.ends_with(": goes on\n"), "{log}");
    });
}
