//! Turns a function of one lane into a loop over a wave. This loop is all that is compiled for each operation.

use super::value::{HalfRow, Outcome, Type, Value};
use crate::registers::{ROWS, Row, STAGING_ROWS};

/// The numbers of the rows that a kernel reads.
pub type Inputs = [u16; 8];

/// Reads its inputs and writes the rows from the given one on, in this many lanes, whatever EXEC holds. A lane is
/// read before it is written, so the result may overlap the inputs.
pub type Kernel = Box<dyn Fn(&mut File, &Inputs, u16, usize) + Send + Sync>;

pub type File = [Row; ROWS + STAGING_ROWS];

/// The widest result, of half a wave64.
type Results = [HalfRow; 4];

/// Which of the host's instructions to use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Host {
    has_avx2: bool,
}

impl Host {
    #[cfg(test)]
    pub const PORTABLE: Self = Self { has_avx2: false };

    pub fn detect() -> Self {
        Self { has_avx2: crate::handler::has_avx2() }
    }

    /// Never true where [`has_avx2`](crate::handler::has_avx2) is not.
    pub fn has_avx2(self) -> bool {
        self.has_avx2
    }
}

/// A closure of one to four [`Value`]s.
pub trait LaneFn<Arguments>: Copy + Send + Sync + 'static {
    const SOURCES: &'static [Type];
    const RESULTS: &'static [Type];
    const RESULT_ROWS: usize = Self::RESULTS[0].rows() + Self::RESULTS.len() - 1;

    fn apply(&self, out: &mut Results, file: &File, inputs: &Inputs, lane: usize);
}

macro_rules! impl_lane_fn {
    ($($argument:ident after ($($earlier:ident)*)),*) => {
        impl<$($argument: Value,)* R: Outcome, F> LaneFn<($($argument,)*)> for F
        where
            F: Fn($($argument),*) -> R + Copy + Send + Sync + 'static,
        {
            const SOURCES: &'static [Type] = &[$($argument::TYPE),*];
            const RESULTS: &'static [Type] = R::TYPES;

            #[inline(always)]
            fn apply(&self, out: &mut Results, file: &File, inputs: &Inputs, lane: usize) {
                self($($argument::read(file, &inputs[const { 0 $(+ $earlier::TYPE.rows())* }..], lane)),*)
                    .store(out, lane);
            }
        }
    };
}
impl_lane_fn!(A after ());
impl_lane_fn!(A after (), B after (A));
impl_lane_fn!(A after (), B after (A), C after (A B));
impl_lane_fn!(A after (), B after (A), C after (A B), D after (A B C));

type OneLane = dyn Fn(&mut Results, &File, &Inputs, usize) + Send + Sync;

/// A function of rows, with the types of its operands.
pub struct Operation {
    pub sources: &'static [Type],
    pub results: &'static [Type],
    portable: Kernel,
    /// Made only on a host that can run it.
    avx2: Option<Kernel>,
}

impl Operation {
    /// Calls `function` through a pointer for each lane, which costs little to compile.
    pub fn rare<A, F: LaneFn<A>>(function: F) -> Self {
        let one_lane: Box<OneLane> = Box::new(move |out, file, inputs, lane| function.apply(out, file, inputs, lane));
        Self { sources: F::SOURCES, results: F::RESULTS, portable: each_lane(one_lane, F::RESULT_ROWS), avx2: None }
    }

    /// Also compiles a loop for AVX2. It vectorises if `function` is inlined and has no calls.
    pub fn common<A, F: LaneFn<A>>(function: F) -> Self {
        #[target_feature(enable = "avx2,fma,f16c,bmi1,bmi2,lzcnt,popcnt")]
        fn vector_loop<A, F: LaneFn<A>>(function: F) -> Kernel {
            Box::new(move |file, inputs, to, lanes| {
                each_half(
                    file,
                    to,
                    lanes,
                    F::RESULT_ROWS,
                    #[inline(always)]
                    |out, file, lane| function.apply(out, file, inputs, lane),
                );
            })
        }

        // SAFETY: the host has the features.
        let avx2 = Host::detect().has_avx2.then(|| unsafe { vector_loop(function) });
        Self { avx2, ..Self::rare(function) }
    }

    /// Adds a version written with intrinsics, which `make` returns if the host can run it.
    ///
    /// # Safety
    ///
    /// `make` must need nothing but the features that [`has_avx2`](crate::handler::has_avx2) tests.
    pub unsafe fn with_avx2<T>(self, make: unsafe fn(T) -> Kernel, argument: T) -> Self {
        // SAFETY: the host has the features.
        Self { avx2: Host::detect().has_avx2.then(|| unsafe { make(argument) }), ..self }
    }

    pub fn result_rows(&self) -> usize {
        self.results.iter().map(|result| result.rows()).sum()
    }

    pub fn into_kernel(self, host: Host) -> Kernel {
        self.avx2.filter(|_| host.has_avx2).unwrap_or(self.portable)
    }
}

pub fn common<A>(function: impl LaneFn<A>) -> Operation {
    Operation::common(function)
}

pub fn rare<A>(function: impl LaneFn<A>) -> Operation {
    Operation::rare(function)
}

/// The results of 32 lanes are gathered before they are stored, which lets the compiler vectorise `one_lane`.
#[inline(always)]
fn each_half(file: &mut File, to: u16, lanes: usize, rows: usize, one_lane: impl Fn(&mut Results, &File, usize)) {
    let mut half = 0;
    while half < 2 && 32 * half < lanes {
        let (mut out, mut lane) = ([[0; 32]; 4], 0);
        while lane < 32 {
            one_lane(&mut out, file, 32 * half + lane);
            lane += 1;
        }
        let mut row = 0;
        while row < rows {
            file[to as usize + row].as_chunks_mut().0[half] = out[row];
            row += 1;
        }
        half += 1;
    }
}

fn each_lane(one_lane: Box<OneLane>, rows: usize) -> Kernel {
    Box::new(move |file, inputs, to, lanes| {
        each_half(file, to, lanes, rows, |out, file, lane| one_lane(out, file, inputs, lane));
    })
}
