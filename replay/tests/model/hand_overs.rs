//! Random runs in which workgroups take turns with some data, so that all is ordered and only fences can be missing.

use consan_trace::table::Fence;
use fastrand::Rng;

use crate::script::{GLOBAL, Script, Who, add, fetch_add, poll, read, write};

const FLAG: u32 = GLOBAL + 64;
const FENCES: [Fence; 4] = [Fence::FinishWrites, Fence::FinishEarlierWrites, Fence::WriteBack, Fence::Invalidate];

struct Turns {
    script: Script,
    random: Rng,
    /// The chance in ten of each fence at each place.
    fences: u8,
}

impl Turns {
    fn fence(&mut self, workgroup: u64) {
        for (wave, fence) in (0..2).flat_map(|wave| FENCES.map(|fence| (wave, fence))) {
            if self.random.u8(..10) < self.fences {
                self.script.fence((workgroup, wave), fence);
            }
        }
    }

    fn use_data(&mut self, who: Who) {
        let (address, kind, bypasses_cache) =
            (GLOBAL + 4 * self.random.u32(..2), self.random.usize(..6), self.random.bool());
        let value = self.random.u32(..4);
        let op = [
            read(address),
            read(address),
            write(address, value),
            write(address, value),
            add(address),
            fetch_add(address),
        ];
        let op = op[kind].clone().meaning(|intent| intent.bypasses_cache |= bypasses_cache);
        self.script.access(who, &format!("data {kind} {bypasses_cache}"), op);
    }

    fn turn(&mut self, workgroup: u64) {
        let [taker, user, giver] = [(); 3].map(|()| (workgroup, self.random.usize(..2)));
        let is_fence = self.random.u8(..10) == 0;
        self.script.access(taker, &format!("take {is_fence}"), poll(FLAG).meaning(|intent| intent.is_fence = is_fence));
        self.fence(workgroup);
        self.script.barrier(workgroup);
        for _ in 0..self.random.usize(1..4) {
            self.fence(workgroup);
            self.use_data(user);
        }
        self.fence(workgroup);
        if user != giver || self.random.bool() {
            self.script.barrier(workgroup);
            self.fence(workgroup);
        }
        self.script.access(giver, &format!("give {is_fence}"), add(FLAG).meaning(|intent| intent.is_fence = is_fence));
    }
}

pub fn hand_overs(seed: u64) -> Script {
    let (mut script, mut random) = (Script::new(3, 2).with_intents(), Rng::with_seed(seed));
    script.table.has_write_back_cache = random.bool();
    let mut turns = Turns { script, fences: random.u8(..8), random };
    for _ in 0..4 {
        let workgroup = turns.random.u64(..3);
        turns.turn(workgroup);
    }
    turns.script
}
