//! What a wave's registers hold when it starts.

use consan_isa::{Reg, SgprInput};

use crate::address_space::{AddressSpace, LDS_APERTURE, PRIVATE_APERTURE};
use crate::dispatch::Dispatch;
use crate::handler::has_avx2;
use crate::memory::{SCRATCH_RESOURCE, SCRATCH_WAVE_OFFSET};
use crate::registers::{APERTURES, EXEC, M0, Registers, Row, SCC, VCC};

/// Fills what nothing has set. It is a NaN as a float, and far from any allocation as an address.
pub const JUNK: u32 = 0xffc5_9ba7;

/// What all waves of a dispatch share.
#[derive(Default)]
pub struct InitialState {
    /// The scalar file as far as the apertures, without the ids of workgroup and wave.
    scalars: Vec<u32>,
    workgroup_ids: [Option<Reg>; 3],
    workgroup_info: Option<Reg>,
    /// The value of `v0` in each thread of a workgroup of `shape`.
    thread_ids: Vec<u32>,
    shape: [u32; 3],
    waves: usize,
    has_avx2: bool,
}

impl InitialState {
    pub fn prepare(&mut self, dispatch: &Dispatch, memory: &AddressSpace) {
        let descriptor = &dispatch.kernel.descriptor;
        let layout = &dispatch.kernel.inputs;
        let scalars = &mut self.scalars;
        scalars.clear();
        scalars.resize(usize::from(VCC) + 2, JUNK);
        scalars.resize(APERTURES.into(), 0);
        scalars.extend([LDS_APERTURE, PRIVATE_APERTURE].into_iter().flat_map(|high| [0, high, u32::MAX, high]));
        scalars[usize::from(M0)] = JUNK;
        scalars[usize::from(SCC)] = 1;
        for (input, reg) in layout.iter() {
            let words = &mut scalars[reg.indices()];
            let mut set = |value: u64| words.copy_from_slice(&[value as u32, (value >> 32) as u32][..reg.count.into()]);
            match input {
                SgprInput::DispatchPointer => set(dispatch.packet.address),
                SgprInput::QueuePointer => set(dispatch.queue_address),
                SgprInput::KernargPointer => set(dispatch.packet.arguments),
                SgprInput::DispatchId => set(dispatch.id),
                SgprInput::FlatScratchInit => set(0),
                SgprInput::PrivateSegmentSize => set(dispatch.packet.private_bytes.next_multiple_of(4).into()),
                SgprInput::ScratchWaveOffset => set(SCRATCH_WAVE_OFFSET.into()),
                SgprInput::PrivateSegmentBuffer => words.copy_from_slice(&SCRATCH_RESOURCE),
                SgprInput::PreloadedArguments => {
                    let start = dispatch.packet.arguments.wrapping_add(4 * u64::from(descriptor.preload_offset));
                    memory.read(start, bytemuck::cast_slice_mut(words));
                }
                SgprInput::WorkgroupIdX | SgprInput::WorkgroupIdY | SgprInput::WorkgroupIdZ => {}
                SgprInput::WorkgroupInfo => {}
            }
        }
        self.workgroup_ids =
            [SgprInput::WorkgroupIdX, SgprInput::WorkgroupIdY, SgprInput::WorkgroupIdZ].map(|input| layout.get(input));
        self.workgroup_info = layout.get(SgprInput::WorkgroupInfo);
        (self.shape, self.has_avx2) = ([0; 3], has_avx2());
    }

    /// Sizes up a workgroup, which is smaller at the edge of the grid, and gives its number of waves.
    pub fn enter_workgroup(&mut self, dispatch: &Dispatch, id: [u32; 3]) -> usize {
        let (size, grid) = (dispatch.packet.workgroup_size, dispatch.packet.grid);
        let shape = std::array::from_fn(|axis| size[axis].min(grid[axis] - id[axis] * size[axis]));
        if shape != self.shape {
            self.shape = shape;
            let enabled = (1 << (10 * dispatch.kernel.descriptor.workitem_id_dimensions)) - 1;
            self.thread_ids.clear();
            for z in 0..shape[2] {
                for y in 0..shape[1] {
                    self.thread_ids.extend((0..shape[0]).map(|x| (x | y << 10 | z << 20) & enabled));
                }
            }
            self.waves = self.thread_ids.len().div_ceil(dispatch.kernel.setup.lanes);
        }
        self.waves
    }

    pub fn apply(&self, dispatch: &Dispatch, id: [u32; 3], wave: usize, registers: &mut Registers) {
        let setup = &dispatch.kernel.setup;
        registers.mode = setup.initial_mode;
        registers.scalars[..self.scalars.len()].copy_from_slice(&self.scalars);
        let rows = &mut registers.rows[..setup.rows.into()];
        if self.has_avx2 {
            // SAFETY: the host has the feature.
            unsafe { fill_with_avx2(rows, setup.lanes) }
        } else {
            fill_with_junk(rows, setup.lanes)
        }
        let ids = &self.thread_ids[wave * setup.lanes..self.thread_ids.len().min((wave + 1) * setup.lanes)];
        registers.rows[0][..ids.len()].copy_from_slice(ids);
        registers.set_pair(EXEC, u64::MAX >> (64 - ids.len()));

        let mut set = |reg: Reg, value: u32| registers.scalars[usize::from(reg.index)] = value;
        if setup.target.facts().has_workgroup_ids_in_ttmps {
            let z = self.workgroup_ids[2].map_or(0, |_| id[2]);
            set(Reg::ttmp(9), id[0]);
            set(Reg::ttmp(7), id[1] | z << 16);
            set(Reg::ttmp(8), (wave as u32) << 25);
        } else {
            let enabled = self.workgroup_ids.iter().zip(id).filter_map(|(reg, id)| Some(((*reg)?, id)));
            enabled.for_each(|(reg, id)| set(reg, id));
        }
        if let Some(reg) = self.workgroup_info {
            let waves = self.waves as u32;
            set(reg, u32::from(wave == 0) << 31 | (wave as u32) << 20 | waves);
        }
    }
}

#[inline(always)]
fn fill_with_junk(rows: &mut [Row], lanes: usize) {
    if lanes == 32 { rows.iter_mut().for_each(|row| row[..32].fill(JUNK)) } else { rows.as_flattened_mut().fill(JUNK) }
}

#[target_feature(enable = "avx2")]
fn fill_with_avx2(rows: &mut [Row], lanes: usize) {
    fill_with_junk(rows, lanes);
}
