struct Origins { of0: vec3<u32>, of1: vec3<u32>, of2: vec3<u32>, of3: vec3<u32> }
