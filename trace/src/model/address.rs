//! From an [`Address`] and a record's words to the bytes that each lane touches.

use super::table::{Address, BufferAddress, BufferFamily, Lanes, Scalar, Vector};
use super::validate::MAX_STORED_BYTES;
use super::wide::with_wide_vectors;
use super::words::{MAX_LANES, active_lanes};

/// The high words of flat addresses in LDS and in private memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Apertures {
    pub lds: u32,
    pub private: u32,
}

impl Apertures {
    /// Where a negative index takes a pointer into LDS. No memory lies there.
    pub(crate) fn is_just_below_lds(self, high: u32) -> bool {
        self.lds.checked_sub(1) == Some(high) && high != self.private
    }
}

/// One access of a whole wave. Lanes that are inactive, private or out of range are in neither mask.
#[derive(Clone, Debug)]
pub struct Resolved {
    pub lds: u64,
    pub global: u64,
    /// Where each lane's bytes start.
    pub addresses: [u64; MAX_LANES],
    /// How many there are: fewer than the access has, if its end is out of range. A range never wraps.
    pub bytes: [u8; MAX_LANES],
}

impl Resolved {
    /// A lane's bytes, if it is in either mask.
    pub fn range(&self, lane: usize) -> std::ops::Range<u64> {
        self.addresses[lane]..self.addresses[lane] + u64::from(self.bytes[lane])
    }

    /// Cuts short the `lanes` that reach past `end`, and returns those that keep any bytes.
    #[inline(always)]
    fn clip(&mut self, lanes: u64, bytes: u8, end: u64) -> u64 {
        let fits = |last: u64| self.addresses.iter().fold(true, |all, &at| all & (at <= last));
        if lanes == 0 || end.checked_sub(bytes.into()).is_some_and(fits) {
            return lanes;
        }
        lanes_where(lanes, |lane| {
            self.bytes[lane] = end.saturating_sub(self.addresses[lane]).min(self.bytes[lane].into()) as u8;
            self.bytes[lane] > 0
        })
    }
}

/// What one lane of a write stores.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stored {
    Unknown,
    /// As many bytes as the access has, then zeros.
    Bytes([u8; MAX_STORED_BYTES]),
    /// A direct-to-LDS load: the `bytes` at this global address, then zeros for those out of range. If all are out
    /// of range, the address is zero too.
    Loaded {
        address: u64,
        bytes: u8,
    },
}

/// A record's words, as the probes sent them or as they were packed.
pub(crate) trait Registers {
    fn exec(&self) -> u64;
    fn apertures(&self) -> Apertures;
    fn scalar(&self, scalar: Scalar) -> u32;
    fn vector(&self, vector: Vector) -> [u32; MAX_LANES];

    fn scalar_pair(&self, [low, high]: [Scalar; 2]) -> u64 {
        join(self.scalar(low), self.scalar(high))
    }
}

fn join(low: u32, high: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

/// The high and low word of a flat address. The offset counts towards the aperture, since clang 19 folds one into a
/// pointer that lies below it.
pub(crate) fn split_flat(low: u32, high: u32, offset: i32) -> (u32, u32) {
    let sum = join(low, high).wrapping_add_signed(offset.into());
    ((sum >> 32) as u32, sum as u32)
}

pub(crate) fn lanes_where(lanes: u64, mut holds: impl FnMut(usize) -> bool) -> u64 {
    active_lanes(lanes).fold(0, |mask, lane| mask | u64::from(holds(lane)) << lane)
}

pub(crate) fn resolve(address: &Address, bytes: u8, registers: &dyn Registers, lds_bytes: u64) -> Resolved {
    with_wide_vectors(
        #[inline(always)]
        || resolve_lanes(address, bytes, registers, lds_bytes),
    )
}

#[inline(always)]
fn resolve_lanes(address: &Address, bytes: u8, registers: &dyn Registers, lds_bytes: u64) -> Resolved {
    let exec = registers.exec();
    let whole = |lds, global, addresses| Resolved { lds, global, addresses, bytes: [bytes; MAX_LANES] };
    let mut resolved = match *address {
        Address::Lds { base, offset } => {
            let bases = registers.vector(base);
            whole(exec, 0, each_lane(|lane| bases[lane].wrapping_add(offset).into()))
        }
        Address::LdsByLane { base, base_mask, offset, stride } => {
            let first = (registers.scalar(base) & base_mask).wrapping_add_signed(offset);
            whole(exec, 0, each_lane(|lane| first.wrapping_add(lane as u32 * u32::from(stride)).into()))
        }
        Address::Flat { pointer, offset } => {
            let (low, high) = (registers.vector(pointer[0]), registers.vector(pointer[1]));
            let apertures = registers.apertures();
            let sums: [_; MAX_LANES] = std::array::from_fn(|lane| split_flat(low[lane], high[lane], offset));
            let lds = lanes_where(exec, |lane| sums[lane].0 == apertures.lds);
            let global = lanes_where(exec & !lds, |lane| sums[lane].0 != apertures.private);
            let addresses = sums.map(|(high, low)| join(low, if high == apertures.lds { 0 } else { high }));
            whole(lds, global, addresses)
        }
        Address::Global { pointer, offset } => {
            let (low, high) = (registers.vector(pointer[0]), registers.vector(pointer[1]));
            whole(0, exec, each_lane(|lane| join(low[lane], high[lane]).wrapping_add_signed(offset.into())))
        }
        Address::GlobalIndexed { base, index, offset } => {
            let base = registers.scalar_pair(base).wrapping_add_signed(offset.into());
            let indices = registers.vector(index);
            whole(0, exec, each_lane(|lane| base.wrapping_add(indices[lane].into())))
        }
        Address::Uniform { base, index, offset } => {
            let index = index.map_or(0, |index| registers.scalar(index));
            let address = registers.scalar_pair(base).wrapping_add(index.into()).wrapping_add_signed(offset.into());
            // A scalar load ignores EXEC.
            whole(0, 1 << (exec.trailing_zeros() % u64::BITS), [address; MAX_LANES])
        }
        Address::Buffer(ref buffer) => resolve_buffer(buffer, bytes, registers),
    };
    resolved.lds = resolved.clip(resolved.lds, bytes, lds_bytes);
    resolved.global = resolved.clip(resolved.global, bytes, u64::MAX);
    resolved
}

/// Unlike `from_fn`, this is sure to be inlined.
#[inline(always)]
fn each_lane(address: impl Fn(usize) -> u64) -> [u64; MAX_LANES] {
    let mut addresses = [0; MAX_LANES];
    for (lane, each) in addresses.iter_mut().enumerate() {
        *each = address(lane);
    }
    addresses
}

pub(crate) fn lanes(lanes: &Lanes, registers: &dyn Registers) -> u64 {
    let inverted_if = |is_inverted: bool, mask: u64| if is_inverted { !mask } else { mask };
    match *lanes {
        Lanes::Exec { is_inverted } => inverted_if(is_inverted, registers.exec()),
        Lanes::Mask { words, is_inverted } => inverted_if(is_inverted, registers.scalar_pair(words)),
        Lanes::InRange { ref buffer, .. } if Resource::read(buffer, registers).is_private() => registers.exec(),
        Lanes::InRange { ref buffer, bytes } => resolve_buffer(buffer, bytes, registers).global,
    }
}

fn resolve_buffer(buffer: &BufferAddress, bytes: u8, registers: &dyn Registers) -> Resolved {
    let mut resolved = Resolved { lds: 0, global: 0, addresses: [0; MAX_LANES], bytes: [0; MAX_LANES] };
    let resource = Resource::read(buffer, registers);
    if resource.is_private() {
        return resolved;
    }
    let vector = |vector: Option<Vector>| vector.map_or([0; MAX_LANES], |vector| registers.vector(vector));
    let (indices, offsets) = (vector(buffer.index), vector(buffer.lane_offset));
    let scalar_offset = buffer.scalar_offset.map_or(0, |offset| registers.scalar(offset));
    let base = resource.base + u64::from(scalar_offset);
    resolved.global = lanes_where(registers.exec(), |lane| {
        let index = indices[lane].wrapping_add(if resource.adds_lane { lane as u32 } else { 0 });
        let offset = offsets[lane].wrapping_add(buffer.offset);
        resolved.addresses[lane] = base + resource.distance(index.into(), offset.into());
        resolved.bytes[lane] = resource.bytes_in_range(index, offset, scalar_offset, bytes);
        resolved.bytes[lane] > 0
    });
    resolved
}

/// A buffer resource's fields.
pub(crate) struct Resource {
    base: u64,
    stride: u32,
    records: u32,
    /// The bytes of one swizzled element, or zero.
    element_bytes: u64,
    index_stride: u64,
    adds_lane: bool,
    check: RangeCheck,
}

#[derive(Clone, Copy)]
enum RangeCheck {
    None,
    Offset,
    Index,
    IndexAndOffset,
    NotEmpty,
}

impl Resource {
    pub fn read(buffer: &BufferAddress, registers: &dyn Registers) -> Self {
        let [low, high, records, flags] = buffer.resource.map(|scalar| registers.scalar(scalar));
        let stride = high >> 16 & 0x3fff;
        let adds_lane = flags >> 23 & 1 == 1;
        let element_bytes = match buffer.family {
            BufferFamily::Cdna => [0, 0, 4, 4],
            BufferFamily::Rdna => [0, 4, 8, 16],
        }[high as usize >> 30];
        let check = match buffer.family {
            BufferFamily::Cdna if buffer.index.is_some() && stride != 0 => RangeCheck::Index,
            BufferFamily::Cdna if adds_lane => RangeCheck::None,
            BufferFamily::Cdna => RangeCheck::Offset,
            BufferFamily::Rdna => match flags >> 28 & 3 {
                0 => RangeCheck::IndexAndOffset,
                1 => RangeCheck::Index,
                2 => RangeCheck::NotEmpty,
                _ if element_bytes != 0 && stride != 0 => RangeCheck::IndexAndOffset,
                _ => RangeCheck::Offset,
            },
        };
        let (base, index_stride) = (join(low, high & 0xffff), 8 << (flags >> 21 & 3));
        Self { base, stride, records, element_bytes, index_stride, adds_lane, check }
    }

    pub fn is_private(&self) -> bool {
        self.element_bytes != 0 && self.adds_lane
    }

    /// The address of offset zero, if it is a plain array in which an access at `last_offset` is wholly in range.
    pub(super) fn linear_start(&self, last_offset: u32, scalar_offset: u32, bytes: u8) -> Option<u64> {
        let is_linear = self.element_bytes == 0 && !self.adds_lane;
        (is_linear && self.bytes_in_range(0, last_offset, scalar_offset, bytes) == bytes)
            .then_some(self.base + u64::from(scalar_offset))
    }

    fn distance(&self, index: u64, offset: u64) -> u64 {
        let (stride, element, group) = (u64::from(self.stride), self.element_bytes, self.index_stride);
        if element == 0 {
            return index * stride + offset;
        }
        (index / group * stride + offset / element * element) * group + index % group * element + offset % element
    }

    fn bytes_in_range(&self, index: u32, offset: u32, scalar_offset: u32, bytes: u8) -> u8 {
        let end = match self.check {
            RangeCheck::Index | RangeCheck::IndexAndOffset if index >= self.records => return 0,
            RangeCheck::NotEmpty if self.records == 0 => return 0,
            RangeCheck::None | RangeCheck::Index | RangeCheck::NotEmpty => return bytes,
            RangeCheck::IndexAndOffset => self.stride,
            RangeCheck::Offset => self.records.saturating_sub(scalar_offset),
        };
        // Each dword is checked apart, by its last byte.
        let (room, unit) = (end.saturating_sub(offset).min(bytes.into()) as u8, bytes.min(4));
        room / unit * unit
    }
}
