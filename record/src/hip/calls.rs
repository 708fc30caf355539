//! What each function of HIP means to the checks. The numbers are offsets into its structure in `hip_prof_str.h`.

use consan_trace::host::MemoryKind;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meaning {
    Allocate(MemoryKind, Size),
    /// From a pool, in a stream's order.
    Borrow,
    Free,
    FreeInStream,
    /// Memory that the program had already, or has made by other calls.
    Map(MemoryKind),
    Unmap,
    Export {
        address: usize,
    },
    Launch {
        stop_event: Option<usize>,
    },
    /// Its streams are not among its arguments.
    LaunchAnywhere,
    Transfer {
        shape: Shape,
        is_async: bool,
    },
    CreateStream {
        flags: Option<usize>,
    },
    DestroyStream,
    BeginCapture,
    RecordEvent,
    DestroyEvent,
    StreamWaitsForEvent,
    /// For a value in memory or a semaphore, which any earlier work may set.
    StreamWaitsForAnything,
    CallHost,
    HostWaits(Target),
    HostAsks(Target),
    /// With where its destination is. The source and the size follow.
    SetCopyNode {
        is_new: bool,
        destination: usize,
    },
    Instantiate,
    UpdateGraph,
    /// It changes nodes other than kernels.
    EditGraph,
    DestroyGraph,
    LaunchGraph,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Size {
    Bytes,
    /// A pitch that the call returns, and a height.
    Pitched,
    Volume,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// The destination comes first.
    Copy {
        source: usize,
        bytes: usize,
    },
    Copy2D,
    Copy3D,
    ToSymbol,
    FromSymbol,
    Fill {
        unit: u64,
    },
    Fill2D {
        unit: u64,
    },
    Fill3D,
    WriteValue {
        bytes: u64,
    },
    /// Arrays, batches and the driver's forms.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Stream,
    Event,
    Device,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StreamAt {
    Null,
    Offset(usize),
    /// In the launch's configuration, which is the first argument.
    Configuration,
}

/// `None` if the function is of no concern.
pub fn describe(name: &str) -> Option<(Meaning, StreamAt)> {
    use Meaning::*;
    use StreamAt::{Configuration, Null, Offset};

    Some(match name {
        "hipMalloc" | "hipExtMallocWithFlags" => (Allocate(MemoryKind::Device, Size::Bytes), Null),
        "hipMallocPitch" | "hipMemAllocPitch" => (Allocate(MemoryKind::Device, Size::Pitched), Null),
        "hipMalloc3D" => (Allocate(MemoryKind::Device, Size::Volume), Null),
        "hipHostMalloc" | "hipHostAlloc" | "hipMallocHost" | "hipMemAllocHost" | "hipMallocManaged" => {
            (Allocate(MemoryKind::Host, Size::Bytes), Null)
        }
        "hipMallocAsync" => (Borrow, Offset(24)),
        "hipMallocFromPoolAsync" => (Borrow, Offset(32)),
        "hipFree" | "hipHostFree" | "hipFreeHost" => (Free, Null),
        "hipFreeAsync" => (FreeInStream, Offset(8)),
        "hipHostRegister" => (Map(MemoryKind::Host), Null),
        "hipMemMap" => (Map(MemoryKind::Other), Null),
        "hipHostUnregister" | "hipMemUnmap" => (Unmap, Null),
        "hipIpcGetMemHandle" | "hipMemPoolExportPointer" => (Export { address: 72 }, Null),

        "hipLaunchKernel" | "hipLaunchCooperativeKernel" => (Launch { stop_event: None }, Offset(56)),
        "hipExtLaunchKernel" => (Launch { stop_event: Some(72) }, Offset(56)),
        "hipModuleLaunchKernel" | "hipModuleLaunchCooperativeKernel" => (Launch { stop_event: None }, Offset(40)),
        "hipExtModuleLaunchKernel" | "hipHccModuleLaunchKernel" => (Launch { stop_event: Some(88) }, Offset(40)),
        "hipLaunchKernelExC" | "hipDrvLaunchKernelEx" => (Launch { stop_event: None }, Configuration),
        _ if name == "hipLaunchByPtr" || name.ends_with("KernelMultiDevice") => (LaunchAnywhere, Null),

        "hipStreamCreate" | "hipExtStreamCreateWithCUMask" => (CreateStream { flags: None }, Null),
        "hipStreamCreateWithFlags" | "hipStreamCreateWithPriority" => (CreateStream { flags: Some(16) }, Null),
        "hipStreamDestroy" => (DestroyStream, Offset(0)),
        "hipStreamBeginCapture" | "hipStreamBeginCaptureToGraph" => (BeginCapture, Null),
        "hipEventRecord" | "hipEventRecordWithFlags" => (RecordEvent, Offset(8)),
        "hipEventDestroy" => (DestroyEvent, Null),
        "hipStreamWaitEvent" => (StreamWaitsForEvent, Offset(0)),
        "hipStreamWaitValue32" | "hipStreamWaitValue64" | "hipStreamBatchMemOp" => (StreamWaitsForAnything, Offset(0)),
        "hipStreamAddCallback" | "hipLaunchHostFunc" => (CallHost, Offset(0)),
        "hipStreamSynchronize" => (HostWaits(Target::Stream), Offset(0)),
        "hipEventSynchronize" => (HostWaits(Target::Event), Null),
        "hipDeviceSynchronize" | "hipDeviceReset" => (HostWaits(Target::Device), Null),
        "hipStreamQuery" => (HostAsks(Target::Stream), Offset(0)),
        "hipEventQuery" => (HostAsks(Target::Event), Null),

        "hipGraphInstantiate" | "hipGraphInstantiateWithFlags" | "hipGraphInstantiateWithParams" => (Instantiate, Null),
        "hipGraphAddMemcpyNode1D" => (SetCopyNode { is_new: true, destination: 48 }, Null),
        "hipGraphMemcpyNodeSetParams1D" => (SetCopyNode { is_new: false, destination: 8 }, Null),
        "hipGraphExecUpdate" => (UpdateGraph, Null),
        "hipGraphExecDestroy" => (DestroyGraph, Null),
        "hipGraphLaunch" => (LaunchGraph, Offset(8)),
        "hipGraphExecKernelNodeSetParams" => return None,
        _ if name == "hipGraphNodeSetEnabled" || name.contains("GraphExec") && name.contains("Set") => {
            (EditGraph, Null)
        }
        _ => return transfer(name),
    })
}

fn transfer(name: &str) -> Option<(Meaning, StreamAt)> {
    let stem = name.strip_suffix("Async");
    // With where the stream is in the function's other form.
    let (shape, stream) = match stem.unwrap_or(name) {
        "hipMemcpy" | "hipMemcpyWithStream" => (Shape::Copy { source: 8, bytes: 16 }, 32),
        "hipMemcpyHtoD" | "hipMemcpyDtoH" | "hipMemcpyDtoD" => (Shape::Copy { source: 8, bytes: 16 }, 24),
        "hipMemcpyPeer" => (Shape::Copy { source: 16, bytes: 32 }, 40),
        "hipMemcpy2D" => (Shape::Copy2D, 56),
        "hipMemcpy3D" => (Shape::Copy3D, 168),
        "hipMemcpyToSymbol" => (Shape::ToSymbol, 40),
        "hipMemcpyFromSymbol" => (Shape::FromSymbol, 40),
        "hipMemset" | "hipMemsetD8" => (Shape::Fill { unit: 1 }, 24),
        "hipMemsetD16" => (Shape::Fill { unit: 2 }, 24),
        "hipMemsetD32" => (Shape::Fill { unit: 4 }, 24),
        "hipMemset2D" | "hipMemsetD2D8" => (Shape::Fill2D { unit: 1 }, 40),
        "hipMemsetD2D16" => (Shape::Fill2D { unit: 2 }, 40),
        "hipMemsetD2D32" => (Shape::Fill2D { unit: 4 }, 40),
        "hipMemset3D" => (Shape::Fill3D, 64),
        "hipStreamWriteValue32" | "hipStreamWriteValue64" => {
            let shape = Shape::WriteValue { bytes: if name.ends_with("32") { 4 } else { 8 } };
            return Some((Meaning::Transfer { shape, is_async: true }, StreamAt::Offset(0)));
        }
        _ if ["hipMemcpy", "hipDrvMemcpy", "hipMemset"].iter().any(|start| name.starts_with(start)) => {
            return Some((Meaning::Transfer { shape: Shape::Unknown, is_async: stem.is_some() }, StreamAt::Null));
        }
        _ => return None,
    };
    let has_stream = stem.is_some() || name.ends_with("WithStream");
    let stream = if has_stream { StreamAt::Offset(stream) } else { StreamAt::Null };
    Some((Meaning::Transfer { shape, is_async: stem.is_some() }, stream))
}
