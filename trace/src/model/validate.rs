//! Checks that let the users of a table or a launch index and multiply freely.

use super::metadata::Launch;
use super::table::{
    Access, Address, BufferAddress, Context, KernelTable, Lanes, PointId, Run, Scalar, SiteId, Step, Stores, Use,
    Value, Vector,
};

pub const MAX_ACCESS_BYTES: usize = 64;
pub const MAX_STORED_BYTES: usize = 16;
const MAX_RECORD_BYTES: usize = 4 << 10;
const MAX_RUNS: usize = 1 << 24;
const MAX_STEPS: usize = 1 << 16;
const MAX_WORKGROUP_THREADS: u64 = 2048;
const MAX_LDS_BYTES: u32 = 1 << 20;
pub const TICKET_SCALARS: u8 = 4;

/// What is wrong with a kernel's table or a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(&'static str);

fn require(holds: bool, otherwise: &'static str) -> Result<(), Invalid> {
    if holds { Ok(()) } else { Err(Invalid(otherwise)) }
}

pub fn launch(launch: &Launch) -> Result<(), Invalid> {
    let product = |lengths: [u32; 3]| lengths.into_iter().try_fold(1u64, |all, length| all.checked_mul(length.into()));
    let threads = product(launch.workgroup_size).unwrap_or(0);
    require((1..=MAX_WORKGROUP_THREADS).contains(&threads), "a workgroup is empty or has over 2,048 threads")?;
    require(product(launch.grid()).is_some(), "the grid has 2^64 workgroups or more")?;
    require(launch.lds_bytes <= MAX_LDS_BYTES, "a workgroup has over 1 MiB of LDS")?;
    let spans = launch.selected_workgroups.as_ref().map_or(&[][..], |selected| selected.spans());
    let is_sorted = spans.iter().all(|span| span.0 <= span.1) && spans.is_sorted_by(|left, right| left.1 < right.0);
    require(is_sorted, "the selected workgroups are not sorted")
}

pub fn table(table: &KernelTable) -> Result<(), Invalid> {
    require(matches!(table.wave_size, 32 | 64), "the wave size is neither 32 nor 64")?;
    require(table.runs.len() <= MAX_RUNS, "there are over 2^24 runs")?;
    require(table.coverage.instrumented <= table.coverage.sites, "more sites are instrumented than exist")?;
    for variable in &table.variables {
        require(variable.start.checked_add(variable.bytes).is_some(), "an LDS variable ends beyond 4 GiB")?;
    }
    table.contexts.iter().enumerate().try_for_each(|(index, each)| context(table, index, each))?;
    table.runs.iter().try_for_each(|each| run(table, each))
}

fn context(table: &KernelTable, index: usize, context: &Context) -> Result<(), Invalid> {
    require(context.caller.is_none_or(|caller| caller.index() < index), "a context comes before its caller")?;
    context.call.into_iter().try_for_each(|call| point(table, call))?;
    context.copies.iter().try_for_each(|copy| {
        let [run, other] =
            [copy.run, copy.copy].map(|run| table.runs.get(run.index()).map(|run| (run.scalars, run.vectors)));
        require(run.is_some() && run == other, "a run and its copy differ in shape")?;
        require(copy.callee.is_none_or(|callee| callee.index() < table.contexts.len()), "a missing context is named")
    })
}

fn point(table: &KernelTable, point: PointId) -> Result<(), Invalid> {
    require(point.index() < table.points.len(), "a missing point is named")
}

fn site(table: &KernelTable, site: SiteId) -> Result<(), Invalid> {
    require(site.index() < table.sites.len(), "a missing site is named")
}

fn run(table: &KernelTable, run: &Run) -> Result<(), Invalid> {
    let words = usize::from(run.scalars) + usize::from(run.vectors) * usize::from(table.wave_size);
    require(4 * words <= MAX_RECORD_BYTES, "a run's record is over 4 KiB")?;
    require(run.steps.len() <= MAX_STEPS, "a run has over 65,536 steps")?;
    require(run.context.is_none_or(|context| context.index() < table.contexts.len()), "a missing context is named")?;
    run.steps.iter().try_for_each(|step| match step {
        Step::Access(each) => access(table, run, each),
        Step::Use(each) => used(table, run, each),
        Step::Issue(_) | Step::Wait { .. } | Step::Fence(_) | Step::Call => Ok(()),
        Step::Barrier(id)
        | Step::BarrierSignal(id)
        | Step::BarrierWait(id)
        | Step::GridArrival(id)
        | Step::Unchecked(id) => site(table, *id),
    })?;
    let mut tickets = run.accesses().filter_map(|access| access.tickets);
    let first = tickets.next();
    require(tickets.all(|other| Some(other) == first), "a run has two pairs of tickets")
}

fn access(table: &KernelTable, run: &Run, access: &Access) -> Result<(), Invalid> {
    site(table, access.site)?;
    require((1..=MAX_ACCESS_BYTES).contains(&access.bytes.into()), "an access is empty or over 64 bytes")?;
    let routed = access.intent.routes.iter().map(|routed| 4 * usize::from(routed.word));
    require(routed.max().is_none_or(|start| start < access.bytes.into()), "a route starts outside its access")?;
    let mut routed = access.intent.routes.iter().map(|routed| routed.bytes());
    let are_apart = routed.try_fold(0, |all, bytes| (all & bytes == 0).then_some(all | bytes)).is_some();
    require(are_apart, "two routes start at one byte")?;
    if let Stores::Reduction { float_bytes, .. } = access.intent.stores {
        require(matches!(float_bytes, 2 | 4 | 8), "a float has an impossible size")?;
    }
    if let Some(Scalar(first)) = access.tickets {
        require(run.scalars.saturating_sub(first) >= TICKET_SCALARS, "tickets lie outside their record")?;
    }
    if let Value::Words { words, skip } = &access.value {
        let bytes = usize::from(access.bytes);
        require(bytes <= MAX_STORED_BYTES, "a stored value is over 16 bytes")?;
        require(usize::from(*skip) + bytes <= 4 * words.len(), "a stored value is shorter than its access")?;
    }
    let mut operands = Operands::of_address(&access.address);
    operands.add_value(&access.value);
    within(run, &operands)
}

fn used(table: &KernelTable, run: &Run, used: &Use) -> Result<(), Invalid> {
    point(table, used.point)?;
    let is_empty = |lanes: &Lanes| matches!(lanes, Lanes::InRange { bytes: 0, .. });
    require(!used.lanes.iter().any(is_empty), "an access is empty or over 64 bytes")?;
    let mut operands = Operands::default();
    operands.add_use(used);
    within(run, &operands)
}

fn within(run: &Run, operands: &Operands) -> Result<(), Invalid> {
    require(operands.scalars.iter().all(|scalar| scalar.0 < run.scalars), "a scalar lies outside its record")?;
    require(operands.vectors.iter().all(|vector| vector.0 < run.vectors), "a vector lies outside its record")
}

/// The words of a record that something reads.
#[derive(Default)]
pub struct Operands {
    pub scalars: Vec<Scalar>,
    pub vectors: Vec<Vector>,
}

impl Operands {
    fn of_address(address: &Address) -> Self {
        let mut operands = Self::default();
        operands.add_address(address);
        operands
    }

    pub fn add_address(&mut self, address: &Address) {
        match address {
            Address::Lds { base, .. } => self.vectors.push(*base),
            Address::LdsByLane { base, .. } => self.scalars.push(*base),
            Address::Flat { pointer, .. } | Address::Global { pointer, .. } => self.vectors.extend(pointer),
            Address::GlobalIndexed { base, index, .. } => {
                self.scalars.extend(base);
                self.vectors.push(*index);
            }
            Address::Uniform { base, index, .. } => self.scalars.extend(base.iter().chain(index)),
            Address::Buffer(buffer) => self.add_buffer(buffer),
        }
    }

    fn add_buffer(&mut self, buffer: &BufferAddress) {
        self.scalars.extend(buffer.resource.iter().chain(&buffer.scalar_offset));
        self.vectors.extend(buffer.index.iter().chain(&buffer.lane_offset));
    }

    pub fn add_use(&mut self, used: &Use) {
        for lanes in &used.lanes {
            match lanes {
                Lanes::Exec { .. } => {}
                Lanes::Mask { words, .. } => self.scalars.extend(words),
                Lanes::InRange { buffer, .. } => self.add_buffer(buffer),
            }
        }
    }

    pub fn add_value(&mut self, value: &Value) {
        match value {
            Value::Unknown => {}
            Value::Words { words, .. } => self.vectors.extend(words),
            Value::Loaded(address) => self.add_address(address),
        }
    }
}
