//! Traces made up by tests. They go through the real packer and writer, and misuse panics.

use std::collections::HashMap;
use std::fs::File;
use std::io::{Read, Seek};
use std::sync::Arc;

use crate::model::table::{
    Access, Address, Completion, Coverage, Intent, KernelTable, Operation, Run, RunId, Site, SiteId, SiteKind, Step,
    Value, Vector,
};
use crate::protocol::wire::{self, EntryRecord};
use crate::{Apertures, Launch, OpenDispatch, Packer, Process, Trace, WaveId, Writer, WrittenKernel};

pub const APERTURES: Apertures = Apertures { lds: 0x1_0000, private: 0x2_0000 };

/// A table with no sites yet.
pub fn table(name: &str, wave_size: u8) -> KernelTable {
    let (name, target) = (name.to_owned(), "gfx942".to_owned());
    KernelTable { demangled: name.clone(), name, target, wave_size, ..KernelTable::default() }
}

pub fn add_site(table: &mut KernelTable, kind: SiteKind, instruction: &str) -> SiteId {
    let count = table.sites.len() as u32;
    table.sites.push(Site { kind, offset: i64::from(8 * count), instruction: instruction.to_owned(), frames: vec![] });
    table.coverage = Coverage { sites: count + 1, instrumented: count + 1 };
    SiteId(count)
}

pub fn add_run(table: &mut KernelTable, scalars: u8, vectors: u8, steps: Vec<Step>) -> RunId {
    table.runs.push(Run { scalars, vectors, steps, context: None });
    RunId(table.runs.len() as u32 - 1)
}

/// A plain access of four bytes, at a new site, whose value is unknown.
pub fn access(table: &mut KernelTable, operation: Operation, address: Address) -> Access {
    let instruction = match operation {
        Operation::Read => "ds_read_b32 v1, v0",
        Operation::Write => "ds_write_b32 v0, v1",
        Operation::Atomic { .. } => "ds_add_u32 v0, v1",
    };
    Access {
        site: add_site(table, SiteKind::Access, instruction),
        operation,
        address,
        bytes: 4,
        value: Value::Unknown,
        completion: Completion::BeforeBarrier,
        is_coherent: false,
        intent: Intent::default(),
        tickets: None,
    }
}

/// A run of one four-byte LDS access. Its first vector is the address, and a write's second is the value.
pub fn add_lds_access(table: &mut KernelTable, operation: Operation) -> RunId {
    let mut access = access(table, operation, Address::Lds { base: Vector(0), offset: 0 });
    let writes = operation == Operation::Write;
    if writes {
        access.value = Value::Words { words: vec![Vector(1)], skip: 0 };
    }
    add_run(table, 0, 1 + u8::from(writes), vec![Step::Access(access)])
}

pub fn add_barrier(table: &mut KernelTable) -> RunId {
    let site = add_site(table, SiteKind::Barrier, "s_barrier");
    add_run(table, 0, 0, vec![Step::Barrier(site)])
}

/// A one-dimensional launch with 64 KiB of LDS.
pub fn launch(workgroups: u32, threads: u32) -> Launch {
    let (grid_threads, workgroup_size) = ([workgroups * threads, 1, 1], [threads, 1, 1]);
    Launch { grid_threads, workgroup_size, lds_bytes: 64 << 10, ..Launch::default() }
}

/// A word for each of 64 lanes.
pub fn lanes(word: impl FnMut(u32) -> u32) -> Vec<u32> {
    (0..64).map(word).collect()
}

pub struct TraceBuilder {
    file: File,
    processes: u64,
    /// That of the latest process.
    pub writer: Writer,
}

impl Default for TraceBuilder {
    fn default() -> Self {
        Self::new(&Process { pid: 1, host: "host".to_owned(), program: "app".to_owned(), ..Process::default() })
    }
}

impl TraceBuilder {
    pub fn new(process: &Process) -> Self {
        // The writers' handles share this one's position, so they all append.
        let file = tempfile::tempfile().unwrap();
        crate::start(&file).unwrap();
        let writer = Writer::with_id(file.try_clone().unwrap(), 1, process, None).unwrap();
        Self { file, processes: 1, writer }
    }

    /// What follows belongs to another process.
    pub fn process(&mut self, process: &Process) {
        self.processes += 1;
        self.writer = Writer::with_id(self.file.try_clone().unwrap(), self.processes, process, None).unwrap();
    }

    pub fn kernel(&mut self, table: KernelTable) -> WrittenKernel {
        self.writer.kernel(table, "app").unwrap()
    }

    pub fn dispatch(&mut self, kernel: &WrittenKernel, launch: Launch) -> DispatchBuilder {
        let open = OpenDispatch::begin(&mut self.writer, kernel, launch.clone()).unwrap();
        let packer = Packer::new(open.clone());
        DispatchBuilder {
            writer: self.writer.clone(),
            open,
            packer,
            kernel: kernel.clone(),
            launch,
            waves: HashMap::new(),
        }
    }

    /// The finished file.
    pub fn into_bytes(mut self, summary: &str) -> Vec<u8> {
        crate::finish(&self.file, summary).unwrap();
        let mut bytes = Vec::new();
        self.file.rewind().and_then(|()| self.file.read_to_end(&mut bytes)).unwrap();
        bytes
    }

    pub fn into_trace(self) -> Trace {
        Trace::from_bytes(self.into_bytes("{}")).unwrap()
    }
}

/// A wave is named by its workgroup's index and its own, and begins when it is first named.
pub struct DispatchBuilder {
    writer: Writer,
    open: Arc<OpenDispatch>,
    packer: Packer,
    kernel: WrittenKernel,
    launch: Launch,
    waves: HashMap<(u64, usize), WaveId>,
}

impl DispatchBuilder {
    fn wave(&mut self, name @ (workgroup, wave): (u64, usize)) -> WaveId {
        *self.waves.entry(name).or_insert_with(|| {
            let workgroup = self.launch.workgroup_position(workgroup);
            let [x, y, z] = self.launch.thread(workgroup, wave, 0, self.kernel.table().wave_size);
            let entry = EntryRecord {
                workgroup,
                first_thread: x | y << 10 | z << 20,
                lds_aperture: APERTURES.lds,
                private_aperture: APERTURES.private,
                ..EntryRecord::default()
            };
            let id = self.open.wave(&entry).unwrap();
            self.packer.begin_wave(id, &entry).unwrap();
            id
        })
    }

    pub fn number(&self) -> u64 {
        self.open.number
    }

    /// Scalars, vectors and lanes that are not given are zero.
    pub fn record(&mut self, wave: (u64, usize), run: RunId, exec: u64, scalars: &[u32], vectors: &[Vec<u32>]) {
        let id = self.wave(wave);
        let table = self.kernel.table();
        let shape = &table.runs[run.index()];
        let mut words = vec![0; wire::record_words(shape.scalars, shape.vectors, table.wave_size) as usize];
        let (head, body) = words.split_at_mut(wire::vectors_start(shape.scalars) as usize);
        let header = [wire::FIRST_RUN_TAG + run.0, exec as u32, (exec >> 32) as u32];
        head.iter_mut().zip(header.iter().chain(scalars)).for_each(|(word, given)| *word = *given);
        for (lanes, vector) in body.chunks_mut(table.wave_size.into()).zip(vectors) {
            lanes.iter_mut().zip(vector).for_each(|(word, given)| *word = *given);
        }
        self.packer.pack(&mut self.writer, id, &words).unwrap();
    }

    pub fn end_wave(&mut self, wave: (u64, usize)) {
        let id = self.wave(wave);
        self.waves.remove(&wave);
        self.packer.end_wave(&mut self.writer, id).unwrap();
    }

    /// Writes what there is so far as a block.
    pub fn flush(&mut self) {
        self.packer.flush(&mut self.writer).and_then(|()| self.writer.flush()).unwrap();
    }

    /// Waves that have not ended are cut.
    pub fn end(mut self) {
        let packed = self.packer.finish(&mut self.writer).unwrap();
        self.open.end(&mut self.writer, packed).and_then(|()| self.writer.flush()).unwrap();
    }
}
