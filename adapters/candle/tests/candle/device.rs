#[test]
fn the_listed_cpu_opens_as_candles() {
    let cpu = memtrace::devices().last().unwrap();
    assert!(memtrace_candle::device(cpu).unwrap().is_cpu());
}

#[test]
#[cfg(all(target_os = "linux", not(feature = "cuda")))]
fn a_gpu_is_an_error_and_never_the_cpu_when_candle_has_no_cuda() {
    cuda_tests::simulated("devices=2", || {
        let gpu = "cuda:1".parse().unwrap();
        let error = memtrace_candle::device(&gpu).unwrap_err().to_string();
        assert!(error.contains("not been built with cuda support"), "{error}");
    });
}
