apiVersion: v2
name: smelt
description: Optimizes and compiles ONNX models over gRPC
version: 0.1.0
appVersion: 0.1.0
