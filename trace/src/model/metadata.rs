//! What a trace says about processes and dispatches.

use super::checks::Scope;
use super::ranges::Ranges;
use super::table::{Coverage, Frame, KernelTable, SiteId};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Process {
    pub pid: u32,
    pub host: String,
    /// The executable's path.
    pub program: String,
    /// As given by an MPI launcher or a scheduler.
    pub rank: Option<u32>,
    /// In version 1, only each kernel's table says whether global memory was recorded.
    pub scope: Scope,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Launch {
    /// Counted in its process, as `--dispatches` counts.
    pub index: u64,
    /// In threads. Where it is not a multiple of `workgroup_size`, the last workgroups are partial.
    pub grid_threads: [u32; 3],
    pub workgroup_size: [u32; 3],
    /// How much LDS a workgroup can address. Bytes beyond it are not accesses.
    pub lds_bytes: u32,
    /// The part of that which the launch did not ask for, since the hardware gives out whole blocks.
    pub spare_lds_bytes: u32,
    pub label: Option<String>,
    pub is_cooperative: bool,
    /// The address of the word on which `grid.sync` counts arrivals.
    pub grid_sync_word: Option<u64>,
    /// `None` selects all.
    pub selected_workgroups: Option<Ranges>,
    pub device: Option<Gpu>,
    /// The host's, at the launch.
    pub stack: Option<StackId>,
    /// Empty unless global memory is recorded.
    pub pointers: Vec<PointerArgument>,
    /// The program has said that it is meant to race.
    pub expects_race: bool,
    /// Whether a call to HIP in the trace submits it.
    pub is_watched: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Gpu {
    /// Among those that the HSA runtime lists, from zero.
    pub number: u32,
    pub name: String,
}

/// A [`CallStack`]'s number in its process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StackId(pub u64);

/// The user's own frames on the host, innermost first. A frame with no line has its library for a file.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CallStack {
    pub frames: Vec<Frame>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PointerArgument {
    /// Among all of the kernel's parameters, from zero.
    pub index: u32,
    pub name: Option<String>,
    pub address: u64,
    pub allocation_end: u64,
}

impl Launch {
    pub fn requested_lds_bytes(&self) -> u32 {
        self.lds_bytes.saturating_sub(self.spare_lds_bytes)
    }

    /// The number of workgroups along each axis.
    pub fn grid(&self) -> [u32; 3] {
        [0, 1, 2].map(|axis| self.grid_threads[axis].div_ceil(self.workgroup_size[axis].max(1)))
    }

    pub fn workgroup_count(&self) -> u64 {
        self.grid().into_iter().fold(1, |count, length| count.saturating_mul(length.into()))
    }

    pub fn selected_workgroup_count(&self) -> u64 {
        let all = self.workgroup_count();
        self.selected_workgroups.as_ref().map_or(all, |selected| selected.count_below(all))
    }

    /// Indices run with x fastest.
    pub fn workgroup_position(&self, index: u64) -> [u32; 3] {
        unflatten(index, self.grid())
    }

    /// The size of this workgroup, which may be partial.
    pub fn size_of_workgroup(&self, position: [u32; 3]) -> [u32; 3] {
        [0, 1, 2].map(|axis| {
            let size = self.workgroup_size[axis];
            self.grid_threads[axis].saturating_sub(position[axis].saturating_mul(size)).min(size)
        })
    }

    pub fn waves_in_workgroup(&self, position: [u32; 3], wave_size: u8) -> usize {
        self.size_of_workgroup(position).into_iter().product::<u32>().div_ceil(wave_size.into()) as usize
    }

    /// The pointer nearest at or below the address, within its allocation.
    pub fn pointer_to(&self, address: u64) -> Option<&PointerArgument> {
        let leading =
            self.pointers.iter().filter(|pointer| (pointer.address..pointer.allocation_end).contains(&address));
        leading.min_by_key(|pointer| address - pointer.address)
    }

    /// A lane's place in its workgroup.
    pub fn thread(&self, workgroup: [u32; 3], wave: usize, lane: usize, wave_size: u8) -> [u32; 3] {
        unflatten((wave * usize::from(wave_size) + lane) as u64, self.size_of_workgroup(workgroup))
    }
}

pub(crate) fn flatten(position: [u32; 3], size: [u32; 3]) -> Option<u64> {
    (0..3).rev().try_fold(0u64, |index, axis| {
        if position[axis] >= size[axis] {
            return None;
        }
        index.checked_mul(size[axis].into())?.checked_add(position[axis].into())
    })
}

fn unflatten(index: u64, size: [u32; 3]) -> [u32; 3] {
    let [x, y, _] = size.map(|length| u64::from(length.max(1)));
    [index % x, index / x % y, index / x / y].map(|coordinate| coordinate as u32)
}

/// Something that a process did not record, and why.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Note {
    /// A selected kernel ran unchanged.
    NotRewritten {
        name: String,
        demangled: String,
        library: String,
        reason: String,
        coverage: Coverage,
    },
    /// A selected kernel ran unchanged because it cannot touch the checked memory.
    NothingToCheck {
        name: String,
        demangled: String,
        target: String,
        library: String,
    },
    /// A selected kernel that addresses LDS was launched with none.
    LacksLds {
        name: String,
        demangled: String,
    },
    /// There are signs of GPU work that the hook could not see.
    OutsideHook {
        sign: String,
    },
    /// Some of the program's calls to HIP could not be seen.
    Unwatched {
        reason: String,
    },
    /// A signal ended the process, whose last kernel was not recorded.
    LastUnrecorded {
        demangled: String,
    },
    UnsupportedTarget {
        target: String,
    },
    /// It replaces the process's earlier tally.
    Tally(Tally),
    /// Recording stopped at this size of the file.
    SizeLimit {
        bytes: u64,
    },
    /// Something that was selected went unrecorded.
    EventsLost {
        reason: String,
    },
    /// The GPU trapped or faulted.
    Fault {
        message: String,
    },
    /// The recorder could not do its job, for instance because a write failed.
    Failure {
        reason: String,
    },
}

/// The dispatches of one process that have no events in the trace, by cause.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub skipped_by_kernel: u64,
    pub skipped_by_library: u64,
    pub skipped_by_dispatches: u64,
    pub skipped_by_per_kernel: u64,
    pub skipped_by_workgroups: u64,
    pub skipped_by_program: u64,
    pub nothing_to_check: u64,
    pub not_rewritten: u64,
}

/// Stands for the dispatches of one kernel that were checked while the program ran, found clean, and not kept.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Omitted {
    pub dispatches: u64,
    pub workgroups: u64,
    /// One for each lane and address.
    pub accesses: u64,
    /// As in each [`Launch`].
    pub selected_workgroups: Option<Ranges>,
}

#[derive(Debug)]
pub struct LoadedKernel {
    /// The file that it was loaded from, or empty.
    pub library: String,
    pub table: KernelTable,
}

#[derive(Debug)]
pub struct DispatchBegin {
    pub kernel: u64,
    pub launch: Launch,
}

#[derive(Debug)]
pub struct DispatchEnd {
    /// How many frames of records the dispatch has.
    pub blocks: u64,
    /// Whether every wave of every selected workgroup ended.
    pub is_complete: bool,
    /// Only in version 1, whose tables call a doubtful access a poll unless the end of its dispatch lists it here.
    pub refuted_polls: Vec<SiteId>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_workgroups_are_partial() {
        let launch = Launch { grid_threads: [40, 20, 1], workgroup_size: [16, 16, 1], ..Launch::default() };
        assert_eq!(launch.grid(), [3, 2, 1]);
        assert_eq!(flatten([2, 1, 0], launch.grid()), Some(5));
        assert_eq!(flatten([3, 0, 0], launch.grid()), None);
        assert_eq!(launch.workgroup_position(5), [2, 1, 0]);
        assert_eq!(launch.size_of_workgroup([2, 1, 0]), [8, 4, 1]);
        assert_eq!([[0, 0, 0], [2, 0, 0], [2, 1, 0]].map(|at| launch.waves_in_workgroup(at, 64)), [4, 2, 1]);
        assert_eq!(launch.thread([2, 0, 0], 1, 9, 64), [1, 9, 0]);
    }
}
