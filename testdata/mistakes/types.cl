// A kernel whose argument types only its metadata tells.
typedef float real;
kernel void typed(global float4* x, float f, uint n, global const real* y, local int* l) { x[0] = f + n + y[0]; }
