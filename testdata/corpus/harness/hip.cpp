// Runs jobs through AMD's HIP runtime: hip CODE-OBJECT < jobs. Follows job.h.
// The runtime's package has no headers, so its functions are declared here.

extern "C" {
const char *hipGetErrorString(int);
int hipModuleLoad(void **module, const char *path);
int hipModuleGetFunction(void **function, void *module, const char *name);
int hipModuleLaunchKernel(void *function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
                          unsigned bz, unsigned lds, void *stream, void **args, void **extra);
int hipMalloc(void **p, size_t size);
int hipFree(void *p);
int hipMemcpyHtoD(void *to, const void *from, size_t size);
int hipMemcpyDtoH(void *to, void *from, size_t size);
}

int main(int argc, char **argv) {
  Job job{.kernel = "loading"};
  auto check = [&](int status) {
    if (status != 0) job.fail(hipGetErrorString(status));
  };
  if (argc != 2) job.fail("usage: hip CODE-OBJECT < jobs");
  void *module, *function;
  check(hipModuleLoad(&module, argv[1]));
  while (job.read()) {
    size_t n = job.args.size();
    std::vector<void *> buffers(n), args(n);
    for (size_t i = 0; i < n; i++) {
      std::vector<char> &bytes = job.args[i].bytes;
      args[i] = bytes.data();
      if (!job.args[i].buffer) continue;
      check(hipMalloc(&buffers[i], bytes.size()));
      check(hipMemcpyHtoD(buffers[i], bytes.data(), bytes.size()));
      args[i] = &buffers[i];
    }
    check(hipModuleGetFunction(&function, module, job.kernel.c_str()));
    check(hipModuleLaunchKernel(function, job.grid[0], job.grid[1], job.grid[2], job.block[0], job.block[1],
                                job.block[2], job.lds, nullptr, args.data(), nullptr));
    for (size_t i = 0; i < n; i++) {
      if (!buffers[i]) continue;
      check(hipMemcpyDtoH(job.args[i].bytes.data(), buffers[i], job.args[i].bytes.size()));
      check(hipFree(buffers[i]));
    }
    job.write();
  }
}
