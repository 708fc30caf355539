//! Random kernels with every kind of event, and random runs of them that hardware could have made.

use consan_trace::synthetic::{self, APERTURES, TraceBuilder, add_run, add_site};
use consan_trace::table::{
    Access, Address, AtomicCounter, Completion, Counter, CounterCapacity, CounterId, CounterKind, Fence, Guard,
    KernelTable, Lanes, Operation, Origin, PointId, Route, RouteId, RoutedWord, RunId, Scalar, Site, SiteKind, Spread,
    Step, Stores, Use, Value, Vector,
};
use consan_trace::{Launch, Trace};
use fastrand::Rng;

/// Every record has these vectors: an address's low and high word, and a value. Its scalars are its tickets, and
/// then a mask of lanes.
const LOW: Vector = Vector(0);
const HIGH: Vector = Vector(1);
const VALUE: Vector = Vector(2);
const MASK: Scalar = Scalar(4);
const GLOBAL_HIGH: u32 = 0x7f00;
const GRID_WORD: u32 = 0x10_0000;

#[derive(Clone, PartialEq)]
struct Record {
    run: RunId,
    exec: u64,
    mask: u32,
    tickets: [u64; 2],
    vectors: [Vec<u32>; 3],
}

/// A kernel, and what each of its waves recorded.
#[derive(Clone)]
pub struct Scenario {
    pub table: KernelTable,
    launch: Launch,
    /// By workgroup and wave, with whether the wave ended.
    waves: Vec<Vec<(Vec<Record>, bool)>>,
}

struct Generator {
    random: Rng,
    table: KernelTable,
    is_in_flight: bool,
    is_aligned: bool,
    /// How many bytes the accesses spread over, and how many values they store.
    spread: u32,
    values: u32,
    /// It is added to every value, which makes them close as floats.
    floor: u32,
    counters: u32,
}

/// The runs of a kernel, by what they are for.
#[derive(Default)]
struct Runs {
    body: Vec<RunId>,
    /// Each list makes one barrier. The body may run between its parts.
    barriers: Vec<Vec<RunId>>,
    grid_arrival: Option<RunId>,
}

impl Generator {
    fn chance(&mut self, percent: u8) -> bool {
        self.random.u8(..100) < percent
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())].clone()
    }

    /// The steps of one instruction.
    fn instruction(&mut self, may_synchronise: bool, has_polls: bool) -> Vec<Step> {
        let pointer = [LOW, HIGH];
        let lds = Address::Lds { base: LOW, offset: 0 };
        let address = self.pick(&[
            lds.clone(),
            lds,
            Address::Flat { pointer, offset: 0 },
            Address::Global { pointer, offset: 0 },
        ]);
        let returns = may_synchronise && self.chance(70);
        let atomic = Operation::Atomic { returns, is_compare_swap: returns && self.chance(30) };
        let operation = self.pick(&[Operation::Read, Operation::Write, Operation::Read, Operation::Write, atomic]);
        let mut access = synthetic::access(&mut self.table, operation, address.clone());
        access.bytes = if self.is_aligned { self.pick(&[4, 4, 8]) } else { self.pick(&[1, 2, 4, 8]) };
        if operation == Operation::Write && self.chance(90) {
            access.value = Value::Words { words: vec![VALUE, VALUE], skip: 0 };
        }
        let is_lds = matches!(address, Address::Lds { .. });
        if has_polls {
            access.is_coherent = !is_lds && operation != atomic && self.chance(25);
            if (operation == Operation::Read || operation == atomic && returns) && self.chance(30) {
                access.intent.is_poll = true;
            }
        }
        if self.table.has_intents {
            self.add_intent(&mut access, may_synchronise);
        }
        let takes_tickets = operation == atomic
            || access.intent.is_atomic
            || access.is_coherent
            || access.intent.is_poll
            || has_polls && operation == Operation::Write;
        access.tickets =
            (may_synchronise && takes_tickets && access.intent.origin != Origin::HostCall).then_some(Scalar(0));

        let mut steps = Vec::new();
        if self.is_in_flight && self.chance(80) {
            let is_direct = is_lds && operation == Operation::Write && access.tickets.is_none() && self.chance(50);
            let counter = if is_lds && !is_direct { Counter::Lds } else { Counter::VectorMemory };
            steps.push(Step::Issue(counter));
            access.completion = match address {
                Address::Lds { .. } => Completion::With(counter),
                Address::Flat { .. } => Completion::AtLdsZero,
                _ => Completion::BeforeBarrier,
            };
            if is_direct {
                let source = Address::Flat { pointer: [VALUE, HIGH], offset: 0 };
                access.value = Value::Loaded(source.clone());
                let read =
                    Access { operation: Operation::Read, address: source, value: Value::Unknown, ..access.clone() };
                access.intent.stores = Stores::Anything;
                let source = Address::Global { pointer: [VALUE, HIGH], offset: 0 };
                steps.push(Step::Access(Access { address: source, completion: Completion::BeforeBarrier, ..read }));
            }
        }
        steps.push(Step::Access(access.clone()));
        if is_lds && self.chance(20) {
            steps.push(Step::Access(Access { address: Address::Lds { base: LOW, offset: 8 }, ..access }));
        }
        steps
    }

    fn route(&mut self) -> Route {
        let id = self.random.u32(..4);
        Route { id: RouteId(id), is_carried: id == 3 }
    }

    /// What the rewriter's data flow might say of the access.
    fn add_intent(&mut self, access: &mut Access, may_synchronise: bool) {
        let Access { operation, intent, .. } = access;
        let is_lds = matches!(access.address, Address::Lds { .. });
        let is_modification = matches!(operation, Operation::Atomic { .. });
        intent.is_atomic = may_synchronise && !is_modification && self.chance(10);
        intent.is_first_guess = *operation == Operation::Read && access.site.0 % 16 == 5;
        intent.accumulates = is_modification && !intent.is_poll && self.chance(60);
        intent.bypasses_cache = is_modification || access.is_coherent || self.chance(15);
        intent.is_fence = self.chance(10);
        if !is_lds && self.chance(10) {
            intent.origin = self.pick(&[Origin::Heap, Origin::Heap, Origin::HostCall]);
            return;
        }
        while self.chance(35) {
            intent.guards.push(Guard { counter: CounterId(self.random.u32(..2)), condition: self.random.u32(..3) });
        }
        let returns = matches!(operation, Operation::Atomic { returns: true, .. });
        if (returns || intent.is_atomic && *operation == Operation::Read) && !intent.is_poll && self.chance(70) {
            let kind = self.pick(&[CounterKind::Add, CounterKind::Add, CounterKind::Max]);
            let spread = self.pick(&[Spread::Lane, Spread::Wave, Spread::Workgroup]);
            intent.counter = Some(AtomicCounter { id: CounterId(self.counters), kind, spread });
            self.counters += 1;
        }
        if *operation == Operation::Write {
            let reduction = Stores::Reduction { float_bytes: self.pick(&[2, 4, 8]), stages: self.random.u8(..2) };
            intent.stores = self.pick(&[Stores::Anything, Stores::Anything, Stores::Update, reduction]);
        } else if *operation == Operation::Read && !intent.is_poll && !intent.is_atomic && !access.is_coherent {
            intent.unused_bytes = self.pick(&[0, 0, 0, 0x8, 0xc, 0xf0]) & ((1 << access.bytes) - 1);
            for word in 0..access.bytes.div_ceil(4) {
                for &other_bytes in self.pick(&[&[0][..], &[0], &[0b0011, 0b1100], &[0b1110, 0b1001]]) {
                    let route = self.route();
                    intent.routes.extend(self.chance(40).then_some(RoutedWord { word, other_bytes, route }));
                }
            }
        }
    }

    /// A use of loaded values, or a fence.
    fn use_or_fence(&mut self) -> Step {
        if self.chance(50) {
            let fences = [Fence::FinishWrites, Fence::FinishEarlierWrites, Fence::WriteBack, Fence::Invalidate];
            return Step::Fence(self.pick(&fences));
        }
        let (exec, mask) =
            (Lanes::Exec { is_inverted: false }, Lanes::Mask { words: [MASK; 2], is_inverted: self.chance(50) });
        let lanes = self.pick(&[vec![], vec![exec.clone()], vec![mask.clone()], vec![exec, mask]]);
        let (from, to) = (vec![self.route().id, self.route().id], Some(self.route()).filter(|_| self.chance(30)));
        Step::Use(Use { point: PointId(0), from, to, lanes })
    }

    fn wait(&mut self) -> Step {
        Step::Wait { counter: self.pick(&[Counter::Lds, Counter::VectorMemory]), outstanding: self.pick(&[0, 0, 1, 2]) }
    }

    fn run(&mut self, steps: Vec<Step>) -> RunId {
        add_run(&mut self.table, 5, 3, steps)
    }

    fn runs(&mut self, launch: &mut Launch) -> Runs {
        let mut runs = Runs::default();
        let may_synchronise = self.chance(55);
        let has_polls = may_synchronise && self.chance(60);
        for _ in 0..self.random.usize(3..9) {
            let mut steps = self.instruction(may_synchronise, has_polls);
            let has_tickets = steps.iter().any(|step| matches!(step, Step::Access(access) if access.tickets.is_some()));
            if !has_tickets && self.chance(30) {
                steps.extend(self.instruction_without_tickets(has_polls));
            }
            if self.is_in_flight && self.chance(40) {
                steps.push(self.wait());
            }
            runs.body.push(self.run(steps));
            if self.table.has_intents && self.chance(50) {
                let steps = (0..self.random.usize(1..4)).map(|_| self.use_or_fence()).collect();
                runs.body.push(self.run(steps));
            }
        }
        for _ in 0..2 {
            let site = add_site(&mut self.table, SiteKind::Barrier, "s_barrier");
            let mut steps: Vec<_> = (0..self.random.usize(..3)).map(|_| self.wait()).collect();
            if self.chance(25) {
                steps.push(Step::BarrierSignal(site));
                let wait = Step::BarrierWait(add_site(&mut self.table, SiteKind::BarrierWait, "s_barrier_wait"));
                runs.barriers.push(vec![self.run(steps), self.run(vec![wait])]);
            } else {
                steps.push(Step::Barrier(site));
                if self.chance(30) {
                    steps.extend(self.instruction_without_tickets(has_polls));
                }
                runs.barriers.push(vec![self.run(steps)]);
            }
        }
        if self.chance(25) {
            let step = if may_synchronise {
                launch.grid_sync_word = Some(u64::from(GLOBAL_HIGH) << 32 | u64::from(GRID_WORD));
                let arrival = Operation::Atomic { returns: true, is_compare_swap: false };
                let access =
                    synthetic::access(&mut self.table, arrival, Address::Global { pointer: [LOW, HIGH], offset: 0 });
                Step::Access(Access { tickets: Some(Scalar(0)), ..access })
            } else {
                Step::GridArrival(add_site(&mut self.table, SiteKind::GridBarrier, "ds_gws_barrier"))
            };
            runs.grid_arrival = Some(self.run(vec![step]));
        }
        self.table.has_tickets = may_synchronise;
        runs
    }

    /// It is no store if the kernel polls, since the rewriter then gives each store a ticket.
    fn instruction_without_tickets(&mut self, has_polls: bool) -> Vec<Step> {
        let steps = self.instruction(false, false);
        let is_store = |step: &Step| matches!(step, Step::Access(access) if access.operation == Operation::Write);
        if has_polls && steps.iter().any(is_store) { Vec::new() } else { steps }
    }

    fn record(&mut self, run: RunId) -> Record {
        let unit = if self.is_aligned { 4 } else { 1 };
        let (base, stride) = (self.random.u32(..self.spread / unit) * unit, self.pick(&[0, 4, 8, 8, 60]));
        let is_scattered = self.chance(20);
        let low = (0..4)
            .map(|lane| if is_scattered { self.random.u32(..self.spread / unit) * unit } else { base + lane * stride });
        let low = low.collect();
        let high =
            (0..4).map(|_| self.pick(&[APERTURES.lds, APERTURES.lds, GLOBAL_HIGH, GLOBAL_HIGH, APERTURES.private]));
        let high = high.collect();
        let values = (0..4).map(|_| self.random.u32(..self.values) * 0x100 + self.floor).collect();
        let exec = self.pick(&[0, 1, 1, 1, 1, 2, 3, 5, 15]);
        let mut record =
            Record { run, exec, mask: self.random.u32(..16), tickets: [0; 2], vectors: [low, high, values] };
        if self.table.runs[run.index()].accesses().any(|access| matches!(access.address, Address::Global { .. }))
            && self.chance(80)
        {
            record.vectors[1] = vec![GLOBAL_HIGH; 4];
        }
        record
    }

    fn some_of_body(&mut self, runs: &Runs, most: usize, program: &mut Vec<Record>) {
        for _ in 0..self.random.usize(..=most) {
            let run = self.pick(&runs.body);
            program.push(self.record(run));
        }
    }

    fn program(&mut self, runs: &Runs, arrivals: &[bool], is_leader: bool) -> Vec<Record> {
        let mut program = Vec::new();
        for &arrives in arrivals {
            let start = program.len();
            self.some_of_body(runs, 3, &mut program);
            if self.chance(5) {
                return program;
            }
            if let Some(run) = runs.grid_arrival.filter(|_| arrives && is_leader) {
                program.push(Record {
                    run,
                    exec: 1,
                    mask: 0,
                    tickets: [0; 2],
                    vectors: [vec![GRID_WORD], vec![GLOBAL_HIGH], vec![]],
                });
            }
            for (part, run) in self.pick(&runs.barriers).into_iter().enumerate() {
                self.some_of_body(runs, part, &mut program);
                program.push(self.record(run));
            }
            if self.chance(15) {
                program.extend_from_within(start..);
            }
        }
        self.some_of_body(runs, 3, &mut program);
        program
    }
}

impl Scenario {
    /// `workgroups` is an upper bound.
    pub fn new(seed: u64, workgroups: u32) -> Self {
        let mut random = Rng::with_seed(seed);
        let mut table = synthetic::table("generated", 32);
        table.checks_global = random.u8(..3) > 0;
        (table.has_intents, table.has_write_back_cache) = (random.u8(..3) > 0, random.bool());
        table.points.push(Site { kind: SiteKind::Point, offset: 0, instruction: "v_cndmask".into(), frames: vec![] });
        if random.bool() {
            table.counter_capacity = CounterCapacity { lds: Some(2), vector_memory: Some(3) };
        }
        let mut launch = synthetic::launch(random.u32(workgroups.div_ceil(4)..=workgroups), 32 * random.u32(1..=4));
        let mut generator = Generator {
            is_in_flight: random.bool(),
            is_aligned: random.u8(..3) > 0,
            spread: [4, 16, 16, 128][random.usize(..4)],
            values: random.u32(1..=3),
            floor: [0, 1f32.to_bits()][random.usize(..2)],
            counters: 0,
            random,
            table,
        };
        let runs = generator.runs(&mut launch);
        let arrivals: Vec<_> = (0..generator.random.usize(..5)).map(|_| generator.random.bool()).collect();
        let mut waves: Vec<Vec<_>> = Vec::new();
        for _ in 0..launch.workgroup_count() {
            let twin = waves.last().filter(|_| generator.chance(25)).cloned();
            let programs = (0..launch.waves_in_workgroup([0; 3], 32))
                .map(|wave| (generator.program(&runs, &arrivals, wave == 0), true));
            waves.push(twin.unwrap_or_else(|| programs.collect()));
        }
        let mut scenario = Self { table: generator.table, launch, waves };
        scenario.take_tickets(runs.grid_arrival, &mut generator.random);
        scenario
    }

    /// Runs the waves in a random order that respects the barriers.
    fn take_tickets(&mut self, grid_arrival: Option<RunId>, random: &mut Rng) {
        #[derive(Clone, Default)]
        struct Progress {
            /// Two for each record, since others can run between its tickets.
            halves: usize,
            signals: usize,
            is_blocked: bool,
        }
        let mut progress: Vec<Vec<_>> = self.waves.iter().map(|waves| vec![Progress::default(); waves.len()]).collect();
        // For each workgroup, the barrier that follows each of its arrivals.
        let mut arrivals: Vec<Vec<usize>> = vec![Vec::new(); self.waves.len()];
        let mut running: Vec<_> = progress
            .iter()
            .enumerate()
            .flat_map(|(group, waves)| (0..waves.len()).map(move |wave| (group, wave)))
            .collect();
        let mut ticket = 1;
        while !running.is_empty() {
            let resident = if grid_arrival.is_some() { running.len() } else { running.len().min(9) };
            let place = random.usize(..resident);
            let (group, wave) = running[place];
            let Progress { halves, signals, is_blocked } = progress[group][wave].clone();
            if is_blocked {
                let round = arrivals[group].iter().filter(|&&barrier| barrier <= signals).count();
                let holds_up = |&(other, wave): &(usize, usize)| {
                    other == group && progress[other][wave].signals < signals || arrivals[other].len() < round
                };
                progress[group][wave].is_blocked = running.iter().any(holds_up);
                continue;
            }
            let Some(record) = self.waves[group][wave].0.get_mut(halves / 2) else {
                running.remove(place);
                continue;
            };
            record.tickets[halves % 2] = ticket;
            ticket += 1;
            let state = &mut progress[group][wave];
            state.halves += 1;
            if halves % 2 == 0 {
                arrivals[group].extend((Some(record.run) == grid_arrival).then_some(signals + 1));
                for step in &self.table.runs[record.run.index()].steps {
                    state.signals += usize::from(matches!(step, Step::Barrier(_) | Step::BarrierSignal(_)));
                    state.is_blocked |= matches!(step, Step::Barrier(_) | Step::BarrierWait(_));
                }
            }
        }
    }

    /// The same run with parts of it lost: waves are cut or go unchecked, and workgroups are missing.
    pub fn with_losses(&self, seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let mut damaged = self.clone();
        let site = add_site(&mut damaged.table, SiteKind::Opaque, "s_swappc_b64");
        let unchecked = add_run(&mut damaged.table, 5, 3, vec![Step::Unchecked(site)]);
        for _ in 0..random.usize(1..4) {
            let waves = &mut damaged.waves[random.usize(..self.waves.len())];
            let wave = random.usize(..waves.len());
            let (records, has_ended) = &mut waves[wave];
            let place = random.usize(..=records.len());
            match random.u8(..5) {
                0 => waves.fill((Vec::new(), false)),
                1 => records.insert(
                    place,
                    Record { run: unchecked, exec: 1, mask: 0, tickets: [0; 2], vectors: Default::default() },
                ),
                _ => {
                    records.truncate(place);
                    *has_ended = false;
                }
            }
        }
        damaged
    }

    pub fn trace(&self) -> Trace {
        self.write(TraceBuilder::default())
    }

    pub fn write(&self, mut builder: TraceBuilder) -> Trace {
        let kernel = builder.kernel(self.table.clone());
        let mut dispatch = builder.dispatch(&kernel, self.launch.clone());
        for (workgroup, waves) in (0..).zip(&self.waves) {
            for (wave, (records, has_ended)) in waves.iter().enumerate() {
                for Record { run, exec, mask, tickets: [before, after], vectors } in records {
                    let scalars = [*before as u32, 0, *after as u32, 0, *mask];
                    dispatch.record((workgroup, wave), *run, *exec, &scalars, vectors);
                }
                if *has_ended {
                    dispatch.end_wave((workgroup, wave));
                }
            }
        }
        dispatch.end();
        builder.into_trace()
    }
}
