"""What makes the interpreter fast: rules that rewrite a plan, and the kernels that they emit."""
