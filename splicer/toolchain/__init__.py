"""The compilers: clang and lld from the ziglang wheel, LLVM through llvmlite, and ZLUDA."""
