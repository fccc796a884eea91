/* What the backend writes into weights.bin, and its module reads: a header, then the layers. */
#ifndef SDK_EXAMPLES_BACKEND_PROGRAM_H_
#define SDK_EXAMPLES_BACKEND_PROGRAM_H_

#include <stdint.h>

enum { kLayerEnd = 0, kLayerMatMul = 1, kLayerRelu = 2 };

enum { kMostAxes = 8 };

typedef struct Header {
  int32_t rank;
} Header;

/* A MatMul's weights follow it: `inputs` rows of `outputs` floats. */
typedef struct Layer {
  int32_t kind;
  int32_t inputs;
  int32_t outputs;
} Layer;

#endif /* SDK_EXAMPLES_BACKEND_PROGRAM_H_ */
