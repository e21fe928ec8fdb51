//! Makes a trace's calls.

use std::collections::btree_map::{BTreeMap, Entry};
use std::sync::{Mutex, mpsc};
use std::thread;

use super::format::{Call, Line};
use crate::client::context::{self, Context};
use crate::client::graph::{self, Executable, Mode};
use crate::client::memory;
use crate::client::stream::{self, Stream};
use crate::client::virtual_memory::{self, Location, Physical};
use crate::driver;
use crate::library::Answer;

/// The memory of the card that the traces come from.
const CARD_BYTES: u64 = 150_109_880_320;
/// Every recorded mapping lies below this address.
const MAPPED_ADDRESSES: u64 = 1 << 40;
const INVALID_CONTEXT: i32 = 201;
const ON_DEVICE: u64 = 1;

/// Plays a trace in the current context, on device 0, which is given the real card's size.
///
/// The calls are made one at a time, each with its recorded result. Those of the trace's first
/// thread are made on this one, and each other thread has one of its own. `after` runs on this
/// thread after every line, so it can open and close scopes. What the program never freed stays.
pub fn play(lines: &[Line], mut after: impl FnMut(&Line)) {
    driver::set(&format!("total.0={CARD_BYTES}"));
    let player = Mutex::new(Player::new());
    let make = |call: &Call| player.lock().expect("no call failed").make(call);
    let context = context::current().expect("the driver is initialised");
    thread::scope(|scope| {
        let mut others = BTreeMap::new();
        for line in lines {
            match line {
                Line::Call(call) if call.thread == 1 => make(call),
                Line::Call(call) => {
                    let (calls, replies) = others.entry(call.thread).or_insert_with(|| {
                        let (calls, to_make) = mpsc::channel();
                        let (reply, replies) = mpsc::channel();
                        scope.spawn(move || {
                            context::set_current(context).expect("the context is there");
                            to_make.into_iter().map(make).try_for_each(|()| reply.send(()))
                        });
                        (calls, replies)
                    });
                    calls.send(call).expect("the thread is waiting");
                    replies.recv().expect("the call was made");
                }
                Line::Open { .. } | Line::Close { .. } | Line::Mark { .. } => {}
            }
            after(line);
        }
    });
}

/// The simulated driver's addresses and handles, by the real one's.
struct Player {
    blocks: BTreeMap<u64, u64>,
    physical: BTreeMap<u64, Physical>,
    streams: BTreeMap<u64, Stream>,
    /// What is added to the address of a mapping.
    reservation: u64,
    /// A trace does not say which graph is launched, so it is the last one captured.
    graph: Executable,
}

impl Player {
    fn new() -> Self {
        Self {
            blocks: BTreeMap::new(),
            physical: BTreeMap::new(),
            streams: BTreeMap::new(),
            reservation: virtual_memory::reserve(MAPPED_ADDRESSES).expect("addresses are free"),
            graph: Executable::default(),
        }
    }

    fn make(&mut self, call: &Call) {
        let answer = if call.result == 0 { self.call(call) } else { self.fail(call) };
        assert_eq!(answer.err().unwrap_or(0), call.result, "{call:?}");
    }

    /// Injects the failure, since its cause, such as a fragmented card, is not in the trace.
    fn fail(&mut self, call: &Call) -> Answer {
        let context = context::current()?;
        if call.result == INVALID_CONTEXT {
            context::set_current(Context::default())?;
        }
        driver::set(&format!("fail.{}={}", call.name, call.result));
        let answer = self.call(call);
        driver::set(&format!("fail.{}=0", call.name));
        context::set_current(context)?;
        answer
    }

    fn call(&mut self, call: &Call) -> Answer {
        let &Call { address, size, extra, .. } = call;
        let allocated = match &*call.name {
            "cuMemAlloc_v2" => relaxed(|| memory::alloc(size))?,
            "cuMemAllocAsync" => memory::alloc_async(size, self.stream(extra)?)?,
            "cuMemHostAlloc" => memory::alloc_pinned(size)?,
            "cuMemFree_v2" => return memory::free(self.take_block(address)),
            "cuMemFreeAsync" => {
                return memory::free_async(self.take_block(address), self.stream(extra)?);
            }
            "cuMemFreeHost" => return memory::free_pinned(self.take_block(address)),
            "cuMemCreate" => {
                let location =
                    if extra == ON_DEVICE { Location::Device(0) } else { Location::Host };
                self.physical.insert(address, virtual_memory::create(size, location)?);
                return Ok(());
            }
            "cuMemRelease" => return virtual_memory::release(self.physical[&address]),
            "cuMemMap" => {
                return virtual_memory::map(
                    self.reservation + address,
                    size,
                    self.physical[&extra],
                );
            }
            "cuMemUnmap" => return virtual_memory::unmap(self.reservation + address, size),
            "cuStreamBeginCapture_v2" => {
                return graph::begin_capture(self.stream(extra)?, Mode::Global);
            }
            "cuStreamEndCapture" => {
                self.graph = graph::instantiate(graph::end_capture(self.stream(extra)?)?)?;
                return Ok(());
            }
            "cuGraphLaunch" => return graph::launch(self.graph, self.stream(extra)?),
            _ => panic!("cannot play {call:?}"),
        };
        self.blocks.insert(address, allocated);
        Ok(())
    }

    fn take_block(&mut self, recorded: u64) -> u64 {
        if recorded == 0 { 0 } else { self.blocks.remove(&recorded).expect("it was allocated") }
    }

    fn stream(&mut self, recorded: u64) -> Answer<Stream> {
        if recorded <= Stream::PER_THREAD.0 as u64 {
            return Ok(Stream(recorded as usize));
        }
        if let Entry::Vacant(place) = self.streams.entry(recorded) {
            place.insert(stream::create_non_blocking()?);
        }
        Ok(self.streams[&recorded])
    }
}

/// Makes a call in relaxed mode, without which it could not have succeeded during a capture.
fn relaxed<T>(call: impl FnOnce() -> Answer<T>) -> Answer<T> {
    let mode = graph::exchange_mode(Mode::Relaxed)?;
    let answer = call();
    graph::exchange_mode(mode)?;
    answer
}
