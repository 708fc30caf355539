//! A validated kernel table, and where a packed record keeps each word of each run.

use super::table::{Access, Address, KernelTable, Operation, Run, Scalar, SiteId, Step, Use, Vector};
use super::validate::{self, Invalid, Operands};

/// Every index in its table is in range.
#[derive(Debug)]
pub struct Kernel {
    table: KernelTable,
    library: String,
    pub(crate) layouts: Vec<Layout>,
}

impl Kernel {
    pub(crate) fn new(table: KernelTable, library: String) -> Result<Self, Invalid> {
        validate::table(&table)?;
        let layouts = table.runs.iter().map(Layout::new).collect();
        Ok(Self { table, library, layouts })
    }

    /// The same kernel, in which these sites do not poll.
    pub(crate) fn without_polls(&self, sites: &[SiteId]) -> Self {
        let mut table = self.table.clone();
        for step in table.runs.iter_mut().flat_map(|run| &mut run.steps) {
            if let Step::Access(access) = step {
                access.intent.is_poll &= !sites.contains(&access.site);
            }
        }
        Self { layouts: table.runs.iter().map(Layout::new).collect(), table, library: self.library.clone() }
    }

    pub fn table(&self) -> &KernelTable {
        &self.table
    }

    /// The file that the kernel was loaded from. Empty if there was none.
    pub fn library(&self) -> &str {
        &self.library
    }
}

impl Run {
    pub fn accesses(&self) -> impl Iterator<Item = &Access> {
        self.steps.iter().filter_map(|step| match step {
            Step::Access(access) => Some(access),
            _ => None,
        })
    }

    pub fn uses(&self) -> impl Iterator<Item = &Use> {
        self.steps.iter().filter_map(|step| if let Step::Use(used) = step { Some(used) } else { None })
    }
}

impl Access {
    /// Whether a loop may repeat it while waiting for another wave.
    pub(crate) fn may_spin(&self) -> bool {
        match self.operation {
            Operation::Read => self.intent.is_poll || self.is_coherent,
            Operation::Write => false,
            Operation::Atomic { is_compare_swap, .. } => self.intent.is_poll || is_compare_swap,
        }
    }
}

/// A record's words fall into parts that are stored apart, since replay seldom needs values.
#[derive(Debug)]
pub(crate) struct Layout {
    pub addresses: Part,
    /// What only stored values need.
    pub values: Part,
    pub tickets: Option<Scalar>,
    /// The run has no poll and stays in LDS, so every record with a lane is packed just as it is.
    pub is_plain: bool,
    /// EXEC matters even if no access does.
    pub has_uses: bool,
    /// It has steps that replay needs whatever its accesses reach.
    pub has_events: bool,
}

/// Sorted, without repeats.
#[derive(Debug)]
pub(crate) struct Part {
    pub scalars: Box<[Scalar]>,
    pub vectors: Box<[Vector]>,
}

impl Part {
    fn new(mut operands: Operands) -> Self {
        operands.scalars.sort_unstable();
        operands.scalars.dedup();
        operands.vectors.sort_unstable();
        operands.vectors.dedup();
        Self { scalars: operands.scalars.into(), vectors: operands.vectors.into() }
    }

    pub fn is_empty(&self) -> bool {
        self.scalars.is_empty() && self.vectors.is_empty()
    }
}

impl Layout {
    fn new(run: &Run) -> Self {
        let (mut addresses, mut values) = (Operands::default(), Operands::default());
        for access in run.accesses() {
            addresses.add_address(&access.address);
            values.add_value(&access.value);
        }
        run.uses().for_each(|used| addresses.add_use(used));
        let addresses = Part::new(addresses);
        values.scalars.retain(|scalar| !addresses.scalars.contains(scalar));
        values.vectors.retain(|vector| !addresses.vectors.contains(vector));
        let is_in_lds = |access: &Access| matches!(access.address, Address::Lds { .. } | Address::LdsByLane { .. });
        Self {
            addresses,
            values: Part::new(values),
            tickets: run.accesses().find_map(|access| access.tickets),
            is_plain: run.accesses().all(|access| is_in_lds(access) && !access.may_spin()),
            has_uses: run.uses().next().is_some(),
            has_events: run.steps.iter().any(|step| !matches!(step, Step::Access(_) | Step::Call)),
        }
    }
}
