// Ids, the launch's sizes, barriers, and hints to the scheduler.

#define ID_SHIMS(axis)                                                                                                 \
  SHIM("llvm.amdgcn.workitem.id." #axis, u32, void) { return __nvvm_read_ptx_sreg_tid_##axis(); }                      \
  SHIM("llvm.amdgcn.workgroup.id." #axis, u32, void) { return __nvvm_read_ptx_sreg_ctaid_##axis(); }

ID_SHIMS(x)
ID_SHIMS(y)
ID_SHIMS(z)

INLINE vec<u32, 3> block_size() {
  return {u32(__nvvm_read_ptx_sreg_ntid_x()), u32(__nvvm_read_ptx_sreg_ntid_y()), u32(__nvvm_read_ptx_sreg_ntid_z())};
}

INLINE vec<u32, 3> block_count() {
  return {u32(__nvvm_read_ptx_sreg_nctaid_x()), u32(__nvvm_read_ptx_sreg_nctaid_y()),
          u32(__nvvm_read_ptx_sreg_nctaid_z())};
}

// These two return a pointer to a record that the runtime fills. The caller lends room for it on its stack. Only the
// fields that describe the launch exist here, so reading past them is out of bounds or unset.

struct ImplicitArguments {  // code object version 5
  u32 block_count[3];
  u16 block_size[3], remainder[3];
  u64 reserved[2], global_offset[3];
  u16 dimensions;
};

struct DispatchPacket {
  u16 header, dimensions, block_size[3], reserved;
  u32 work_items[3], private_bytes, shared_bytes;
};

SHIM("llvm.amdgcn.implicitarg.ptr", void *, ImplicitArguments *record) {
#pragma unroll
  for (int axis = 0; axis < 3; axis++) {
    record->block_count[axis] = block_count()[axis];
    record->block_size[axis] = block_size()[axis];
    record->remainder[axis] = record->global_offset[axis] = 0;
  }
  record->dimensions = 3;
  return record;
}

SHIM("llvm.amdgcn.dispatch.ptr", void *, DispatchPacket *record) {
#pragma unroll
  for (int axis = 0; axis < 3; axis++) {
    record->block_size[axis] = block_size()[axis];
    record->work_items[axis] = block_size()[axis] * block_count()[axis];
  }
  asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(record->shared_bytes));
  record->dimensions = 3;
  return record;
}

// Only the difference between the record's size and this one means anything here.
SHIM("llvm.amdgcn.groupstaticsize", u32, void) { return 0; }

SHIM("llvm.amdgcn.is.shared", bool, void *pointer) { return __nvvm_isspacep_shared(pointer); }
SHIM("llvm.amdgcn.is.private", bool, void *pointer) { return __nvvm_isspacep_local(pointer); }

// `s_barrier` waits for the other waves, but not for memory: that takes a fence or a wait before it. PTX has no such
// barrier, so only the CPU executor can tell.
#ifdef ON_GPU
SHIM("llvm.amdgcn.s.barrier", void, void) { asm volatile("bar.sync 0;" : : : "memory"); }
#else
extern "C" void __splice_bare_barrier();
SHIM("llvm.amdgcn.s.barrier", void, void) { __splice_bare_barrier(); }
#endif

SHIM("llvm.amdgcn.s.waitcnt", void, u32) { __nvvm_membar_cta(); }
SHIM("llvm.amdgcn.s.wait.dscnt", void, u16) { __nvvm_membar_cta(); }
SHIM("llvm.amdgcn.s.wait.storecnt", void, u16) { __nvvm_membar_cta(); }

// A fence within the wave waits for nothing on AMD. PTX's narrowest is the block's, which would pass for a wait.
SHIM("wave.fence", void, void) {
#ifdef ON_GPU
  __nvvm_membar_cta();
#endif
}

SHIM("llvm.amdgcn.endpgm", void, void) { asm volatile("exit;"); }

// A wave runs in lockstep, and so does a warp of the CPU executor. One of an NVIDIA GPU has to be told.
SHIM("llvm.amdgcn.wave.barrier", void, void) {
#ifdef ON_GPU
  asm volatile("{ .reg .b32 %%present; activemask.b32 %%present; bar.warp.sync %%present; }" : : : "memory");
#endif
}

SHIM("llvm.amdgcn.sched.barrier", void, u32) {}
SHIM("llvm.amdgcn.sched.group.barrier", void, u32, u32, u32) {}
SHIM("llvm.amdgcn.iglp.opt", void, u32) {}
SHIM("llvm.amdgcn.s.sleep", void, u32) {}
SHIM("llvm.amdgcn.s.nop", void, u16) {}
SHIM("llvm.amdgcn.s.setprio", void, u16) {}
