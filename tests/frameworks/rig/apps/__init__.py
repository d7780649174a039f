"""One application per framework: `instrument(**options)`, and `run(scene)`, sync or async, which gives the answer."""
