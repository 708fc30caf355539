//! The calling thread's Python frames.
//!
//! ctypes and PyTorch release the interpreter's lock around a launch, and taking it here could deadlock: its holder may
//! be waiting for a lock of HIP's. None is needed. Only this thread pushes and pops its frames, they keep their code
//! objects alive, and the few functions that are called neither allocate nor count references.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem::transmute_copy;
use std::sync::Arc;
use std::{process, ptr};

use rustc_hash::FxHashMap;

use super::own::is_own_python;

const MOST_FRAMES: usize = 1000;
/// No more is copied of a thread's state or of a frame.
const MOST_WORDS: usize = 14;

/// Where one version of CPython keeps things, in bytes.
struct Layout {
    version: &'static str,
    /// From the thread's state to its innermost frame.
    to_frame: &'static [usize],
    frame_bytes: usize,
    frame_previous: usize,
    frame_code: usize,
    /// In a code object. Its name follows.
    code_filename: usize,
    line: Line,
}

#[derive(Clone, Copy)]
enum Line {
    /// This function takes the frame.
    OfFrame(&'static CStr),
    /// The frame points to an instruction, and the code object's instructions start here.
    OfInstruction { frame_instruction: usize, code_instructions: usize },
}

const OBJECT: Line = Line::OfFrame(c"PyFrame_GetLineNumber");
const INSTRUCTION: Line = Line::OfInstruction { frame_instruction: 56, code_instructions: 184 };
const INTERNAL: Line = Line::OfFrame(c"PyUnstable_InterpreterFrame_GetLine");

#[rustfmt::skip]
const LAYOUTS: [Layout; 6] = [
    Layout { version: "3.9.", to_frame: &[24], frame_bytes: 112, frame_previous: 24, frame_code: 32, code_filename: 104, line: OBJECT },
    Layout { version: "3.10.", to_frame: &[24], frame_bytes: 104, frame_previous: 24, frame_code: 32, code_filename: 104, line: OBJECT },
    Layout { version: "3.11.", to_frame: &[56, 8], frame_bytes: 64, frame_previous: 48, frame_code: 32, code_filename: 112, line: INSTRUCTION },
    Layout { version: "3.12.", to_frame: &[56, 0], frame_bytes: 72, frame_previous: 8, frame_code: 0, code_filename: 112, line: INTERNAL },
    Layout { version: "3.13.", to_frame: &[72], frame_bytes: 72, frame_previous: 8, frame_code: 0, code_filename: 112, line: INTERNAL },
    Layout { version: "3.14.", to_frame: &[72], frame_bytes: 80, frame_previous: 8, frame_code: 0, code_filename: 112, line: INTERNAL },
];

/// Where an object's type is, and how much later that and all else lies in a free-threaded build.
const OBJECT_TYPE: usize = 8;
const FREE_THREADED_HEADER: usize = 16;
/// Python 3.14 tags a frame's references.
const TAG_BITS: usize = 0b11;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct PythonFrame {
    pub function: Arc<str>,
    pub file: Arc<str>,
    pub line: u32,
}

pub struct Interpreter {
    layout: &'static Layout,
    header: usize,
    code_type: usize,
    is_initialized: unsafe extern "C" fn() -> c_int,
    thread_state: unsafe extern "C" fn() -> usize,
    line_of_frame: Option<unsafe extern "C" fn(*const usize) -> c_int>,
    line_of_offset: unsafe extern "C" fn(usize, c_int) -> c_int,
    string_length: unsafe extern "C" fn(usize) -> isize,
    copy_string: unsafe extern "C" fn(usize, *mut u32, isize, c_int) -> *mut u32,
    /// By content, since an address may come back. Each with whether it names a file of the user's.
    strings: FxHashMap<Box<[u32]>, (Arc<str>, bool)>,
    characters: Vec<u32>,
}

impl Interpreter {
    /// `None` if the process has no Python, or one of an unknown version.
    pub fn find() -> Option<Self> {
        // SAFETY: each symbol has the type of the field or variable that it becomes.
        unsafe {
            let version = CStr::from_ptr(symbol::<unsafe extern "C" fn() -> *const c_char>(c"Py_GetVersion")?());
            let layout = LAYOUTS.iter().find(|layout| version.to_bytes().starts_with(layout.version.as_bytes()))?;
            Some(Self {
                layout,
                header: symbol::<usize>(c"_Py_MergeZeroLocalRefcount").map_or(0, |_| FREE_THREADED_HEADER),
                code_type: symbol(c"PyCode_Type")?,
                is_initialized: symbol(c"Py_IsInitialized")?,
                thread_state: symbol(c"PyGILState_GetThisThreadState")?,
                line_of_frame: if let Line::OfFrame(name) = layout.line { Some(symbol(name)?) } else { None },
                line_of_offset: symbol(c"PyCode_Addr2Line")?,
                string_length: symbol(c"PyUnicode_GetLength")?,
                copy_string: symbol(c"PyUnicode_AsUCS4")?,
                strings: FxHashMap::default(),
                characters: Vec::new(),
            })
        }
    }

    /// An address in the interpreter's own code.
    pub fn address(&self) -> u64 {
        self.is_initialized as usize as u64
    }

    /// Up to `most` of the user's own frames, or else of any. Innermost first.
    pub fn frames(&mut self, most: usize) -> (Vec<PythonFrame>, bool) {
        let own = self.walk(most, true);
        if own.is_empty() { (self.walk(most, false), false) } else { (own, true) }
    }

    fn walk(&mut self, most: usize, wants_own: bool) -> Vec<PythonFrame> {
        let (layout, mut frames) = (self.layout, Vec::new());
        // SAFETY: both may be called at any time, by any thread.
        let state = unsafe { ((self.is_initialized)() != 0).then(|| (self.thread_state)()) };
        let follow = |address: Option<usize>, &offset: &usize| Some(self.copy(address?, offset + 8)?[offset / 8]);
        let mut next = layout.to_frame.iter().fold(state, follow);
        let mut foreign_file = 0;
        for _ in 0..MOST_FRAMES {
            let Some(frame) = next.and_then(|at| self.copy(at, layout.frame_bytes)).filter(|_| frames.len() < most)
            else {
                break;
            };
            next = Some(frame[layout.frame_previous / 8]);
            let code = frame[layout.frame_code / 8] & !TAG_BITS;
            // SAFETY: the frame holds an object, if any, and the rest is read only of a code object.
            unsafe {
                let field = |offset: usize| *((code + self.header + offset) as *const usize);
                if code == 0 || field(OBJECT_TYPE) != self.code_type || field(layout.code_filename) == foreign_file {
                    continue;
                }
                let [file_object, name] = [0, 8].map(|later| field(layout.code_filename + later));
                let (file, is_own) = self.string(file_object);
                if wants_own && !is_own || &*file == "<shim>" {
                    foreign_file = file_object;
                    continue;
                }
                frames.push(PythonFrame { function: self.string(name).0, file, line: self.line(&frame, code) });
            }
        }
        frames
    }

    /// When Python ends, its main thread frees the other threads' frames, whatever those threads are doing. So they
    /// read through the kernel, which cannot crash, and believe a copy only if Python was still running afterwards.
    fn copy(&self, address: usize, bytes: usize) -> Option<[usize; MOST_WORDS]> {
        thread_local!(static IS_MAIN: bool = is_main_thread());
        let mut words = [0; MOST_WORDS];
        assert!(bytes <= size_of_val(&words));
        let [to, from] = [words.as_mut_ptr().cast(), address as *mut c_void]
            .map(|iov_base| libc::iovec { iov_base, iov_len: bytes });
        // SAFETY: there is room for the bytes. The main thread's own structures have that size, and last meanwhile.
        let is_true = unsafe {
            match address {
                0 => false,
                _ if IS_MAIN.with(|is_main| *is_main) => !libc::memcpy(to.iov_base, from.iov_base, bytes).is_null(),
                _ => {
                    libc::process_vm_readv(libc::getpid(), &to, 1, &from, 1, 0) == bytes as isize
                        && (self.is_initialized)() != 0
                }
            }
        };
        is_true.then_some(words)
    }

    /// # Safety
    /// `frame` must be a copy of a live frame, and `code` its code object.
    unsafe fn line(&self, frame: &[usize; MOST_WORDS], code: usize) -> u32 {
        // SAFETY: as the caller promises. Neither function keeps its argument, or reads more than was copied.
        let line = unsafe {
            match (self.layout.line, self.line_of_frame) {
                (Line::OfInstruction { frame_instruction, code_instructions }, _) => (self.line_of_offset)(
                    code,
                    frame[frame_instruction / 8].wrapping_sub(code + code_instructions) as c_int,
                ),
                (_, of_frame) => of_frame.map_or(0, |of_frame| of_frame(frame.as_ptr())),
            }
        };
        line.try_into().unwrap_or(0)
    }

    /// # Safety
    /// `object` must be a live string.
    unsafe fn string(&mut self, object: usize) -> (Arc<str>, bool) {
        // SAFETY: the buffer has room, so neither call can fail, which would need the interpreter's lock.
        unsafe {
            let length = (self.string_length)(object);
            self.characters.resize(length as usize, 0);
            (self.copy_string)(object, self.characters.as_mut_ptr(), length, 0);
        }
        if let Some(known) = self.strings.get(&self.characters[..]) {
            return known.clone();
        }
        let text: String = self.characters.iter().map(|&code| char::from_u32(code).unwrap_or('\u{fffd}')).collect();
        let known = (Arc::from(&*text), is_own_python(&text));
        self.strings.entry(self.characters[..].into()).or_insert(known).clone()
    }
}

fn is_main_thread() -> bool {
    // SAFETY: it takes no pointer.
    unsafe { libc::gettid() as u32 == process::id() }
}

/// # Safety
/// `T` must be the function's type, or an address.
unsafe fn symbol<T>(name: &CStr) -> Option<T> {
    // SAFETY: the name is a C string, and the result is as the caller promises.
    unsafe { ptr::NonNull::new(libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr())).map(|address| transmute_copy(&address)) }
}
