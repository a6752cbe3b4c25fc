// A stand-in for LLVM 23's llvm-mc, which no package has. It does only what package
// llvmmc asks, with LLVM's own assembler and disassembler:
//
//   llvm-mc-23 -triple=T -mcpu=C -mattr=F --assemble|--disassemble -show-encoding
//
// To disassemble, each line of input is a list of bytes between brackets. Only its
// first instruction is printed, and nothing if LLVM rejects that.

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// LLVM's C interface, whose headers are not installed.
void LLVMInitializeAMDGPUTargetInfo(void);
void LLVMInitializeAMDGPUTargetMC(void);
void LLVMInitializeAMDGPUDisassembler(void);
void *LLVMCreateDisasmCPUFeatures(const char *triple, const char *cpu, const char *features, void *info, int tag, void *operands, void *symbols);
size_t LLVMDisasmInstruction(void *context, uint8_t *bytes, uint64_t size, uint64_t pc, char *text, size_t text_size);

static char *value_of(char *option) { return strchr(option, '=') + 1; }

static int assemble(char *triple, char *cpu, char *features) {
  char *args[32] = {CLANG, "-cc1as", "-triple", triple, "-target-cpu", cpu, "-filetype", "asm", "-show-encoding", "-o", "-"};
  int count = 11;
  for (char *feature = strtok(features, ","); feature && count < 30; feature = strtok(NULL, ",")) {
    args[count++] = "-target-feature";
    args[count++] = feature;
  }
  execv(CLANG, args);
  perror(CLANG);
  return 2;
}

static size_t parse_bytes(char *line, uint8_t *bytes, size_t room) {
  size_t count = 0;
  for (char *number = strtok(line, "[] \n"); number && count < room; number = strtok(NULL, "[] \n")) {
    bytes[count++] = strtoul(number, NULL, 0);
  }
  return count;
}

static int disassemble(char *triple, char *cpu, char *features) {
  LLVMInitializeAMDGPUTargetInfo();
  LLVMInitializeAMDGPUTargetMC();
  LLVMInitializeAMDGPUDisassembler();
  void *context = LLVMCreateDisasmCPUFeatures(triple, cpu, features, NULL, 0, NULL, NULL);
  if (!context) return 2;

  char line[1024], text[1024];
  uint8_t bytes[64];
  while (fgets(line, sizeof line, stdin)) {
    size_t given = parse_bytes(line, bytes, sizeof bytes);
    size_t size = LLVMDisasmInstruction(context, bytes, given, 0, text, sizeof text);
    if (size == 0) continue;
    printf("%s ; encoding: [", text);
    for (size_t i = 0; i < size; i++) printf("%s0x%02x", i ? "," : "", bytes[i]);
    puts("]");
  }
  return 0;
}

int main(int argc, char **argv) {
  if (argc != 6 || !strchr(argv[1], '=') || !strchr(argv[2], '=') || !strchr(argv[3], '=')) {
    fputs("usage: llvm-mc-23 -triple=T -mcpu=C -mattr=F --assemble|--disassemble -show-encoding\n", stderr);
    return 2;
  }
  int (*action)(char *, char *, char *) = strcmp(argv[4], "--assemble") == 0 ? assemble : disassemble;
  return action(value_of(argv[1]), value_of(argv[2]), value_of(argv[3]));
}
