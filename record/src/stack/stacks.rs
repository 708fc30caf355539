//! Takes stacks, and writes each distinct one to the trace.

use std::hash::BuildHasher;
use std::sync::Mutex;

use consan_trace::table::Frame;
use consan_trace::{CallStack, StackId};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::own::{is_generated, is_own_native};
use super::python::{Interpreter, PythonFrame};
use super::symbols::HostModule;
use super::unwind::{LoadedModule, Unwinder};
use crate::journal::Journal;
use crate::support::{lock, on_own_stack, quote_lines};

/// Of each language, so that a deep native library cannot crowd out the Python that called it.
const MOST_FRAMES: usize = 12;

#[derive(Hash)]
pub struct Captured {
    calls: Vec<u64>,
    /// What the addresses meant.
    unloads: u64,
    python: Vec<PythonFrame>,
    has_own_python: bool,
}

pub struct Stacks {
    /// Held for microseconds.
    walkers: Mutex<(Unwinder, Option<Interpreter>)>,
    written: Mutex<Written>,
}

#[derive(Default)]
struct Written {
    /// By the hash of what was captured. Many captures are cut down to one stack.
    by_capture: FxHashMap<u64, Option<StackId>>,
    by_frames: FxHashMap<u64, Option<StackId>>,
    /// The rest is true as long as this is the same.
    unloads: u64,
    /// By their first address.
    modules: FxHashMap<u64, Option<HostModule>>,
    own_frames: FxHashMap<u64, Vec<Frame>>,
}

impl Stacks {
    /// It takes the dynamic loader's lock, so call it while no lock of the runtime's is held.
    pub fn new() -> Self {
        Self { walkers: Mutex::new((Unwinder::default(), Interpreter::find())), written: Mutex::default() }
    }

    /// The calling thread's.
    pub fn capture(&self) -> Captured {
        let (unwinder, interpreter) = &mut *lock(&self.walkers);
        let (python, has_own_python) = interpreter.as_mut().map(|it| it.frames(MOST_FRAMES)).unwrap_or_default();
        Captured { calls: unwinder.calls(), unloads: unwinder.unloads(), python, has_own_python }
    }

    /// Any thread may call this, as long as the stack's libraries are loaded. `None` if it has nothing to show.
    pub fn write(&self, captured: &Captured, journal: &Journal) -> Option<StackId> {
        let (written, key) = (&mut *lock(&self.written), FxBuildHasher.hash_one(captured));
        if let Some(&known) = written.by_capture.get(&key) {
            return known;
        }
        let (calls, python_depth) = self.locate(&captured.calls);
        let frames = on_own_stack(|| written.frames(captured, &calls, python_depth));
        let mut frames = frames.inspect_err(|reason| log::warn!("a call stack has no names: {reason}")).ok()?;
        let id = *written.by_frames.entry(FxBuildHasher.hash_one(&frames)).or_insert_with(|| {
            quote_lines(frames.iter_mut());
            (!frames.is_empty()).then(|| journal.stack(&CallStack { frames }).ok()).flatten()
        });
        written.by_capture.insert(key, id);
        id
    }

    /// The calls outside the interpreter, each with its module, and how many of them are inside Python's frames.
    fn locate(&self, calls: &[u64]) -> (Vec<(u64, LoadedModule)>, usize) {
        let (unwinder, interpreter) = &*lock(&self.walkers);
        let mut calls = Vec::from_iter(calls.iter().filter_map(|&call| Some((call, unwinder.module_at(call)?))));
        let is_python = |(_, module): &(u64, LoadedModule)| {
            interpreter.as_ref().is_some_and(|python| module.addresses.contains(&python.address()))
        };
        let python_depth = calls.iter().take_while(|call| !is_python(call)).count();
        calls.retain(|call| !is_python(call));
        (calls, python_depth)
    }
}

impl Written {
    /// If none of them is the user's own, as without debug information, it gives the nearest that are not the system's.
    fn frames(&mut self, captured: &Captured, calls: &[(u64, LoadedModule)], python_depth: usize) -> Vec<Frame> {
        if std::mem::replace(&mut self.unloads, captured.unloads) != captured.unloads {
            (self.modules, self.own_frames) = Default::default();
        }
        let python = captured.python.iter().map(|PythonFrame { function, file, line }| Frame {
            function: function.to_string(),
            file: file.to_string(),
            line: *line,
            ..Frame::default()
        });
        let (inner, outer) = calls.split_at(python_depth);
        let mut frames = self.own_frames(inner);
        if captured.has_own_python || frames.is_empty() {
            frames.extend(python);
        }
        frames.extend(self.own_frames(outer));
        if frames.is_empty() {
            let bare = calls.iter().filter_map(|(call, module)| Some(self.module(module)?.bare_frame(*call)));
            frames.extend(bare.filter(|frame| !is_generated(&frame.function)).take(MOST_FRAMES));
        }
        frames
    }

    fn own_frames(&mut self, calls: &[(u64, LoadedModule)]) -> Vec<Frame> {
        let mut frames = Vec::new();
        for (call, module) in calls {
            if !self.own_frames.contains_key(call) {
                let all = self.module(module).map(|module| module.frames(*call)).unwrap_or_default();
                self.own_frames.insert(*call, all.into_iter().filter(is_own_native).collect());
            }
            frames.extend_from_slice(&self.own_frames[call]);
        }
        frames.truncate(MOST_FRAMES);
        frames
    }

    fn module(&mut self, loaded: &LoadedModule) -> Option<&HostModule> {
        self.modules.entry(loaded.addresses.start).or_insert_with(|| HostModule::open(loaded.clone())).as_ref()
    }
}
