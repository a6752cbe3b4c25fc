// Metadata that HIP never has.
__attribute__((reqd_work_group_size(8, 4, 2)))
kernel void tiled(global int* out, local long* tile, int n) {
  tile[0] = n;
  *out = tile[n];
}
