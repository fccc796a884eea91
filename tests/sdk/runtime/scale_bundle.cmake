# Completes the bundle around scale_module.c's library. The weights are the digits' characters.
file(WRITE ${BUNDLE}/weights.bin "0123")
file(SIZE ${BUNDLE}/module.so module_bytes)
file(CONFIGURE OUTPUT ${BUNDLE}/manifest.json CONTENT [[
{"format_version": 1, "target": "cpu", "features": [],
 "module": "module.so", "weights": "weights.bin",
 "files": {"module.so": @module_bytes@, "weights.bin": 4},
 "inputs": [{"name": "x", "type": "float32", "shape": ["rows", null], "optional": false},
            {"name": "index", "type": "int64", "shape": ["rows"], "optional": false},
            {"name": "bias", "type": "float32", "shape": [], "optional": true}],
 "outputs": [{"name": "y", "type": "float32", "shape": ["rows", null]},
             {"name": "rows", "type": "int64", "shape": []}],
 "steps": [{"name": "lookup_0", "kind": "gather", "nodes": ["lookup"]},
           {"name": "scale_1", "kind": "elementwise", "nodes": ["mul", "add"]}]}
]] @ONLY)
