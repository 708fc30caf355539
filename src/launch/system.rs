//! The system calls that the standard library lacks.

use std::ffi::CString;
use std::fs::File;
use std::mem::{self, MaybeUninit};
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{self, Command, ExitStatus};
use std::time::Duration;
use std::{io, ptr};

use libc::c_int;

/// The signals that ask a process to end.
pub const TERMINATING: [c_int; 4] = [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM];
/// Others that schedulers and users send to a program, and that would end consan.
const INFORMING: [c_int; 3] = [libc::SIGUSR1, libc::SIGUSR2, libc::SIGALRM];

#[derive(Clone, Copy, Debug)]
pub struct Signal {
    pub number: c_int,
    /// The terminal sent it to the whole foreground group, the program included.
    pub is_from_keyboard: bool,
}

impl Signal {
    pub fn terminates(self) -> bool {
        TERMINATING.contains(&self.number)
    }
}

/// Signals that are blocked, so that they can be taken one at a time.
#[derive(Clone, Copy)]
pub struct HeldSignals {
    held: libc::sigset_t,
    original_mask: libc::sigset_t,
}

impl HeldSignals {
    /// Call this before starting any thread: threads inherit the mask.
    pub fn hold() -> Self {
        // SAFETY: zeroes are valid for these C structures, and every pointer is to one of them or null.
        unsafe {
            let mut signals: Self = mem::zeroed();
            libc::sigemptyset(&mut signals.held);
            for number in TERMINATING.into_iter().chain(INFORMING) {
                let mut action: libc::sigaction = mem::zeroed();
                libc::sigaction(number, ptr::null(), &mut action);
                // What `nohup` ignores stays ignored.
                if action.sa_sigaction != libc::SIG_IGN {
                    libc::sigaddset(&mut signals.held, number);
                }
            }
            // If it were ignored, the program's status would be thrown away.
            libc::signal(libc::SIGCHLD, libc::SIG_DFL);
            libc::sigaddset(&mut signals.held, libc::SIGCHLD);
            // Never taken: past a limit on file sizes, a write should fail as on a full disk.
            let mut blocked = signals.held;
            libc::sigaddset(&mut blocked, libc::SIGXFSZ);
            libc::pthread_sigmask(libc::SIG_BLOCK, &blocked, &mut signals.original_mask);
            signals
        }
    }

    /// Returns `None` at the timeout, and also when a child has changed state.
    pub fn wait(&self, timeout: Duration) -> Option<Signal> {
        let timeout = libc::timespec { tv_sec: timeout.as_secs() as _, tv_nsec: timeout.subsec_nanos().into() };
        // SAFETY: zeroes are a valid `siginfo_t`, and the pointers are to live values.
        let (number, code) = unsafe {
            let mut info: libc::siginfo_t = mem::zeroed();
            (libc::sigtimedwait(&self.held, &mut info, &timeout), info.si_code)
        };
        let is_from_keyboard = code == libc::SI_KERNEL && matches!(number, libc::SIGINT | libc::SIGQUIT);
        (number > 0 && number != libc::SIGCHLD).then_some(Signal { number, is_from_keyboard })
    }

    /// The child starts with the mask that consan started with, and dies with consan, without which it could not
    /// be stopped.
    pub fn release_in(&self, command: &mut Command) {
        let mask = self.original_mask;
        // SAFETY: both calls are safe between fork and exec, and `mask` is owned by the closure.
        unsafe {
            command.pre_exec(move || {
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
                libc::sigprocmask(libc::SIG_SETMASK, &mask, ptr::null_mut());
                Ok(())
            });
        }
    }
}

/// Makes descendants whose parent ends children of this process.
pub fn adopt_orphans() {
    // SAFETY: the call takes no pointer.
    unsafe { libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1) };
}

pub enum Children {
    Ended { pid: u32, status: ExitStatus },
    Running,
    None,
}

/// Collects one child that has ended, without waiting.
pub fn reap() -> Children {
    let mut status = 0;
    // SAFETY: the pointer is to a live integer.
    match unsafe { libc::waitpid(-1, &mut status, libc::WNOHANG) } {
        0 => Children::Running,
        ..0 => Children::None,
        pid => Children::Ended { pid: pid as u32, status: ExitStatus::from_raw(status) },
    }
}

pub fn send_signal(pid: u32, number: c_int) {
    // SAFETY: the call takes no pointer.
    unsafe { libc::kill(pid as libc::pid_t, number) };
}

/// Waits until any of these can be read or has been closed, and says which. It may return early.
pub fn wait_for_input<const N: usize>(files: [BorrowedFd; N]) -> [bool; N] {
    let mut polls = files.map(|file| libc::pollfd { fd: file.as_raw_fd(), events: libc::POLLIN, revents: 0 });
    // SAFETY: the array has this length.
    unsafe { libc::poll(polls.as_mut_ptr(), N as libc::nfds_t, -1) };
    polls.map(|poll| poll.revents != 0)
}

/// The process that connected to the other end.
pub fn peer(socket: BorrowedFd) -> Option<u32> {
    let (mut peer, mut size) = (libc::ucred { pid: 0, uid: 0, gid: 0 }, size_of::<libc::ucred>() as libc::socklen_t);
    // SAFETY: the pointers are to that structure and its size.
    let result = unsafe {
        libc::getsockopt(socket.as_raw_fd(), libc::SOL_SOCKET, libc::SO_PEERCRED, (&raw mut peer).cast(), &mut size)
    };
    (result == 0).then_some(peer.pid as u32)
}

/// A file that needs no disk and vanishes with this process, and the path by which descendants open it.
pub fn memory_file() -> io::Result<(File, String)> {
    // SAFETY: the name is a C string.
    let descriptor = unsafe { libc::memfd_create(c"consan-log".as_ptr(), libc::MFD_CLOEXEC) };
    if descriptor < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the descriptor is open, and nothing else owns it.
    let file = unsafe { File::from_raw_fd(descriptor) };
    Ok((file, format!("/proc/{}/fd/{descriptor}", process::id())))
}

/// Whether libraries may be loaded from the folder's file system.
pub fn allows_execution(folder: &Path) -> bool {
    let Ok(path) = CString::new(folder.as_os_str().as_bytes()) else { return false };
    let mut facts = MaybeUninit::<libc::statvfs>::uninit();
    // SAFETY: the path is a C string, and `facts` is read only after the call has filled it in.
    unsafe {
        libc::statvfs(path.as_ptr(), facts.as_mut_ptr()) == 0 && facts.assume_init().f_flag & libc::ST_NOEXEC == 0
    }
}

pub fn map(file: &File) -> io::Result<memmap2::Mmap> {
    // SAFETY: the mapping is only read, by parsers that trust none of it.
    unsafe { memmap2::Mmap::map(file) }
}
