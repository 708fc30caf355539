//! Vector clocks over all waves of a dispatch.
//!
//! A clock is a persistent tree with one leaf for each workgroup that it knows of. Clocks share their subtrees, so a
//! chain of tens of thousands of workgroups costs each link a few nodes rather than a whole vector.

use std::rc::Rc;

/// What a clock knows of a wave. The first five are the ways in which an access completes, which decide what can order it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Class {
    /// An LDS access that is known to complete before the next barrier.
    Settled,
    /// A `ds_` instruction, retired by count.
    Counted,
    /// A flat access to LDS, retired only by a wait for zero.
    Flat,
    /// A direct-to-LDS load.
    Direct,
    Global,
    /// A global write that no cache holds back has been published (rule 8).
    WrittenThrough,
    /// Any global write has.
    WrittenBack,
    /// No time, but how often the wave has invalidated its caches.
    Invalidations,
}

/// For each class, the time before which all of one wave's accesses are known to be done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cutoff([u32; 8]);

impl Cutoff {
    /// The accesses before `time` are done. That publishes none.
    pub fn at(time: u32) -> Self {
        Self(std::array::from_fn(|class| if class <= Class::Global as usize { time } else { 0 }))
    }

    pub fn get(self, class: Class) -> u32 {
        self.0[class as usize]
    }

    /// Knowing of this class at least up to `time`.
    pub fn raised(self, class: Class, time: u32) -> Self {
        self.with(class, time.max(self.get(class)))
    }

    pub fn without_lds(self) -> Self {
        Self(std::array::from_fn(|class| if class < Class::Global as usize { 0 } else { self.0[class] }))
    }

    pub fn with(mut self, class: Class, time: u32) -> Self {
        self.0[class as usize] = time;
        self
    }

    pub fn covers(self, class: Class, time: u32) -> bool {
        time < self.get(class)
    }

    fn join(self, other: Self) -> Self {
        Self(std::array::from_fn(|class| self.0[class].max(other.0[class])))
    }
}

/// Which instruction of which wave made an access.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    /// Among the workgroups that are replayed together.
    pub workgroup: u32,
    /// How many memory instructions the wave had executed.
    pub time: u32,
    pub wave: u8,
    pub class: Class,
}

impl Stamp {
    pub fn is_same_wave(self, other: Self) -> bool {
        (self.workgroup, self.wave) == (other.workgroup, other.wave)
    }
}

const DIGIT_BITS: u32 = 4;
const FAN_OUT: usize = 1 << DIGIT_BITS;

#[derive(Clone, Default)]
pub struct Clock(Option<Rc<Node>>);

enum Node {
    /// A cutoff for each wave.
    Workgroup(Box<[Cutoff]>),
    /// The children go by the workgroup's digit at `shift`.
    Branch { shift: u32, children: [Clock; FAN_OUT] },
}

impl Clock {
    /// What is known of the wave that made this access.
    #[inline]
    pub fn cutoff(&self, stamp: Stamp) -> Cutoff {
        let mut clock = self;
        loop {
            match clock.0.as_deref() {
                None => return Cutoff::default(),
                Some(Node::Workgroup(waves)) => return waves[usize::from(stamp.wave)],
                Some(Node::Branch { shift, children }) => clock = &children[digit(stamp.workgroup, *shift)],
            }
        }
    }

    #[inline]
    pub fn covers(&self, stamp: Stamp) -> bool {
        self.cutoff(stamp).covers(stamp.class, stamp.time)
    }

    fn of(node: Node) -> Self {
        Self(Some(Rc::new(node)))
    }

    fn identity(&self) -> usize {
        self.0.as_ref().map_or(0, |node| Rc::as_ptr(node).addr())
    }

    /// Whether they are one object. Equal clocks need not be.
    pub fn is(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

fn digit(workgroup: u32, shift: u32) -> usize {
    (workgroup >> shift) as usize % FAN_OUT
}

/// The operations on one replay's clocks.
pub struct Clocks {
    levels: u32,
    waves: usize,
    joins: Memo<Clock>,
    inclusions: Memo<bool>,
}

impl Clocks {
    pub fn new(workgroups: usize, waves: usize) -> Self {
        let levels = workgroups.next_power_of_two().ilog2().div_ceil(DIGIT_BITS);
        Self { levels, waves, joins: Memo::new(workgroups), inclusions: Memo::new(workgroups) }
    }

    /// `clock`, knowing these cutoffs of one workgroup's waves as well.
    pub fn raise(&self, clock: &Clock, workgroup: u32, cutoffs: &[(u8, Cutoff)]) -> Clock {
        self.change(clock, workgroup, |waves| {
            for &(wave, cutoff) in cutoffs {
                let known = &mut waves[usize::from(wave)];
                *known = known.join(cutoff);
            }
        })
    }

    /// `clock`, with other cutoffs for one workgroup's waves.
    pub fn change(&self, clock: &Clock, workgroup: u32, change: impl FnOnce(&mut [Cutoff])) -> Clock {
        self.change_at(self.levels, clock, workgroup, change)
    }

    fn change_at(&self, level: u32, clock: &Clock, workgroup: u32, change: impl FnOnce(&mut [Cutoff])) -> Clock {
        if level == 0 {
            let mut waves = match clock.0.as_deref() {
                Some(Node::Workgroup(waves)) => waves.clone(),
                _ => vec![Cutoff::default(); self.waves].into(),
            };
            change(&mut waves);
            return Clock::of(Node::Workgroup(waves));
        }
        let shift = (level - 1) * DIGIT_BITS;
        let mut children = match clock.0.as_deref() {
            Some(Node::Branch { children, .. }) => children.clone(),
            _ => Default::default(),
        };
        let child = &mut children[digit(workgroup, shift)];
        *child = self.change_at(level - 1, child, workgroup, change);
        Clock::of(Node::Branch { shift, children })
    }

    /// Makes `clock` know all that `other` does.
    pub fn join(&mut self, clock: &mut Clock, other: &Clock) {
        if clock.is(other) {
            return;
        }
        // Where both will do, the order of identities picks one, so that equal subtrees become shared.
        let (first, second) = if clock.identity() < other.identity() { (&*clock, other) } else { (other, &*clock) };
        *clock = match (first.0.as_deref(), second.0.as_deref()) {
            (Some(Node::Workgroup(left)), Some(Node::Workgroup(right))) => {
                if dominates(left, right) {
                    first.clone()
                } else if dominates(right, left) {
                    second.clone()
                } else {
                    Clock::of(Node::Workgroup(left.iter().zip(right).map(|(a, b)| a.join(*b)).collect()))
                }
            }
            (Some(Node::Branch { shift, children: left }), Some(Node::Branch { children: right, .. })) => {
                self.joins.get(first, second).unwrap_or_else(|| {
                    let mut children = left.clone();
                    children.iter_mut().zip(right).for_each(|(child, other)| self.join(child, other));
                    let equals = |side: &[Clock]| children.iter().zip(side).all(|(a, b)| a.is(b));
                    let joined = if equals(left) {
                        first.clone()
                    } else if equals(right) {
                        second.clone()
                    } else {
                        Clock::of(Node::Branch { shift: *shift, children })
                    };
                    self.joins.put(first, second, joined)
                })
            }
            _ => second.clone(),
        };
    }

    /// Whether `clock` knows all that `other` does.
    pub fn includes(&mut self, clock: &Clock, other: &Clock) -> bool {
        match (clock.0.as_deref(), other.0.as_deref()) {
            _ if clock.is(other) => true,
            (Some(Node::Workgroup(left)), Some(Node::Workgroup(right))) => dominates(left, right),
            (Some(Node::Branch { children: left, .. }), Some(Node::Branch { children: right, .. })) => {
                self.inclusions.get(clock, other).unwrap_or_else(|| {
                    let includes = left.iter().zip(right).all(|(a, b)| self.includes(a, b));
                    self.inclusions.put(clock, other, includes)
                })
            }
            (_, other) => other.is_none(),
        }
    }
}

fn dominates(left: &[Cutoff], right: &[Cutoff]) -> bool {
    left.iter().zip(right).all(|(a, b)| a.join(*b) == *a)
}

/// Recent answers about pairs of subtrees. After a barrier across the grid, every workgroup asks the same questions.
/// A slot keeps its subtrees alive, so their identities are not reused.
struct Memo<T> {
    slots: Vec<Option<(Clock, Clock, T)>>,
}

impl<T: Clone> Memo<T> {
    fn new(workgroups: usize) -> Self {
        Self { slots: vec![None; workgroups.min(4096).next_power_of_two()] }
    }

    fn place(&self, left: &Clock, right: &Clock) -> usize {
        use std::hash::BuildHasher;
        rustc_hash::FxBuildHasher.hash_one((left.identity(), right.identity())) as usize & (self.slots.len() - 1)
    }

    fn get(&self, left: &Clock, right: &Clock) -> Option<T> {
        let (a, b, answer) = self.slots[self.place(left, right)].as_ref()?;
        (a.is(left) && b.is(right)).then(|| answer.clone())
    }

    fn put(&mut self, left: &Clock, right: &Clock, answer: T) -> T {
        let place = self.place(left, right);
        self.slots[place] = Some((left.clone(), right.clone(), answer.clone()));
        answer
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn trees_agree_with_plain_vectors() {
        const WORKGROUPS: usize = 300;
        let mut random = fastrand::Rng::with_seed(1);
        let mut clocks = Clocks::new(WORKGROUPS, 1);
        let mut pool = vec![(Clock::default(), [0u32; WORKGROUPS]); 6];
        for time in 1..3000 {
            let (other, other_plain) = pool[random.usize(..6)].clone();
            let (clock, plain) = &mut pool[random.usize(..6)];
            assert_eq!(clocks.includes(clock, &other), plain.iter().zip(&other_plain).all(|(a, b)| a >= b));
            if random.bool() {
                let workgroup = random.usize(..WORKGROUPS);
                *clock = clocks.raise(clock, workgroup as u32, &[(0, Cutoff::at(time))]);
                plain[workgroup] = time;
            } else {
                clocks.join(clock, &other);
                plain.iter_mut().zip(other_plain).for_each(|(a, b)| *a = b.max(*a));
            }
            for (workgroup, &known) in (0..).zip(plain.iter()) {
                let stamp = Stamp { workgroup, time: 0, wave: 0, class: Class::Settled };
                assert_eq!(clock.cutoff(stamp), Cutoff::at(known));
            }
        }
    }
}
