//! What the rewriter's data flow says a program means by an access. `docs/model.md` has the rules that use it.
//!
//! The defaults claim nothing, and give the verdicts of the rules that need no data flow.

use super::ids::{CounterId, RouteId};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Intent {
    /// A load or an atomic on whose bytes the wave may spin.
    pub is_poll: bool,
    /// A load or a store that is atomic in the source.
    pub is_atomic: bool,
    /// A load that gives a compare-and-swap its first guess. It is atomic, but does not acquire for that.
    pub is_first_guess: bool,
    /// An atomic that combines its operand with the word, so that it and an unordered store cannot both take effect.
    pub accumulates: bool,
    /// Set if it acquires only as far as the program relies on it.
    pub counter: Option<AtomicCounter>,
    /// The counters whose results decide whether it happens.
    pub guards: Vec<Guard>,
    /// Of a load, a bit for each byte whose value goes nowhere.
    pub unused_bytes: u64,
    /// Likewise for each byte that is stored again, and no more.
    pub copied_bytes: u64,
    /// The words of a load that only some lanes may use. The others count in every lane.
    pub routes: Vec<RoutedWord>,
    pub stores: Stores,
    /// A load that no cache can leave stale, or a store that no cache holds back.
    pub bypasses_cache: bool,
    /// It stands in for a fence on each side of itself.
    pub is_fence: bool,
    pub origin: Origin,
}

/// An atomic that counts, or a load that seeds one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct AtomicCounter {
    pub id: CounterId,
    pub kind: CounterKind,
    pub spread: Spread,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CounterKind {
    Add,
    Sub,
    Inc,
    Dec,
    Min,
    Max,
    CompareSwap,
}

/// Who acts on a lane's result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Spread {
    Lane,
    Wave,
    Workgroup,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Guard {
    pub counter: CounterId,
    /// Stands for the test of the result that leads here. The compiler's copies of one test share it.
    pub condition: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RoutedWord {
    /// Counted from the start of the access.
    pub word: u8,
    /// A bit for each of its bytes that does not take this route.
    pub other_bytes: u8,
    pub route: Route,
}

impl RoutedWord {
    /// A bit for each byte from the start of the access.
    pub fn bytes(self) -> u64 {
        u64::from(!self.other_bytes & 0xf).unbounded_shl(4 * u32::from(self.word))
    }
}

/// A value on its way from a load to a use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Route {
    pub id: RouteId,
    /// A loop may still hold one such value when it makes the next.
    pub is_carried: bool,
}

/// What a store's value is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Stores {
    #[default]
    Anything,
    /// What its lane loaded from those bytes, with something of the lane's own accumulated onto it.
    Update,
    /// The result of a butterfly reduction of floats with this many bytes, which each lane rounds in its own way.
    Reduction { float_bytes: u8, stages: u8 },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Origin {
    #[default]
    Program,
    /// The device library's `malloc` and `free`. It is not checked, and orders only global memory.
    Heap,
    /// Its calls to the host, as for `printf`. It is not checked, and orders nothing.
    HostCall,
}
