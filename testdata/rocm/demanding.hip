// A vec_add for workgroups of 256 that takes its operands through LDS and
// scratch, so that it runs only on a driver that gives a kernel both.

extern "C" __attribute__((global)) void vec_add(float *out, const float *a, const float *b, int n) {
  __attribute__((shared)) volatile float lds[256];
  volatile float table[16];
  int lane = __builtin_amdgcn_workitem_id_x(), i = __builtin_amdgcn_workgroup_id_x() * 256 + lane;
  if (i >= n) return;
  lds[lane] = a[i];
  table[i % 16] = b[i];
  out[i] = lds[lane] + table[i % 16];
}
