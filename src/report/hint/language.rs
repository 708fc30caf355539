//! How each language spells synchronisation.

use crate::report::finding::Finding;

pub struct Language {
    pub barrier: &'static str,
    /// What ends a statement.
    pub terminator: &'static str,
    /// Whether a statement can be put where replay says. OpenMP's directives change what the lines around them mean.
    pub takes_statements: bool,
    /// Whether it has inline assembly in GCC's syntax.
    pub has_asm: bool,
    pub grid_barrier: Option<&'static str>,
    /// A fence for the whole device.
    pub fence: Option<&'static str>,
    /// What orders the lanes of one wave.
    pub wave_fence: Option<&'static str>,
    /// What it calls workgroups.
    pub groups: &'static str,
    /// How to update a shared value, and how to load or store one atomically.
    pub atomic_update: &'static str,
    pub atomic_access: &'static str,
    /// How one workgroup hands data to another.
    pub hand_over: &'static str,
}

const HIP: Language = Language {
    barrier: "__syncthreads()",
    terminator: ";",
    takes_statements: true,
    has_asm: true,
    grid_barrier: Some("cooperative_groups::this_grid().sync()"),
    fence: Some("__threadfence()"),
    wave_fence: Some("`__syncwarp()` (before HIP 7, `rocprim::wave_barrier()`)"),
    groups: "workgroups",
    atomic_update: "an atomic",
    atomic_access: "`__hip_atomic_load` and `__hip_atomic_store`",
    hand_over: "write the data, call `__threadfence()`, and then raise a flag with an atomic; read it only after an \
                atomic has seen that flag, and another `__threadfence()`",
};

const TRITON: Language = Language {
    barrier: "tl.debug_barrier()",
    terminator: "",
    has_asm: false,
    grid_barrier: None,
    fence: None,
    wave_fence: None,
    groups: "programs",
    atomic_update: "an atomic such as `tl.atomic_add`",
    atomic_access: "`tl.atomic_xchg` and its kin",
    hand_over: "store the data, and then raise a flag with `tl.atomic_xchg`; load it only after `tl.atomic_cas` has \
                seen that flag; both need their default `sem` and `scope`",
    ..HIP
};

const OPENCL: Language = Language {
    barrier: "barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)",
    grid_barrier: None,
    fence: Some("atomic_work_item_fence(CLK_GLOBAL_MEM_FENCE, memory_order_acq_rel, memory_scope_device)"),
    wave_fence: Some("`sub_group_barrier(CLK_LOCAL_MEM_FENCE)`"),
    atomic_access: "`atomic_load` and `atomic_store`",
    hand_over: "write the data, and then raise a flag with `atomic_store`; read it only after `atomic_load` has seen \
                that flag",
    ..HIP
};

const OPENMP: Language = Language {
    barrier: "#pragma omp barrier",
    terminator: "",
    takes_statements: false,
    has_asm: false,
    grid_barrier: None,
    fence: None,
    wave_fence: None,
    groups: "teams",
    atomic_update: "`#pragma omp atomic`, a `reduction` clause or a `private` one",
    atomic_access: "`#pragma omp atomic read` and `write`",
    hand_over: "write the data, and then raise a flag with `#pragma omp atomic write release`; read it only after \
                `#pragma omp atomic read acquire` has seen that flag",
};

const ASSEMBLY: Language = Language {
    barrier: "s_barrier",
    terminator: "",
    takes_statements: false,
    has_asm: false,
    grid_barrier: None,
    fence: None,
    wave_fence: None,
    atomic_access: "atomic instructions",
    hand_over: "store the data, wait for it and write it back, and then raise a flag with an atomic; load it only after \
                polling that flag and invalidating the cache",
    ..HIP
};

impl Language {
    /// HIP, unless something says otherwise.
    pub fn of(finding: &Finding) -> &'static Self {
        let file = finding.accesses.iter().find_map(|access| access.site.own_frame()).map_or("", |frame| &frame.file);
        match file.rsplit('.').next() {
            _ if finding.symbol.starts_with("__omp_offloading_") => &OPENMP,
            Some("py") => &TRITON,
            Some("cl") => &OPENCL,
            Some("s" | "S" | "asm") => &ASSEMBLY,
            _ => &HIP,
        }
    }
}
