"""A plain Accelerate script, which knows nothing of tutti.

TUTTI_REPLACE_GLOO=1 TUTTI_REPORT=1 torchrun --nproc-per-node 2 with_accelerate.py
"""

import torch
from accelerate import Accelerator

accelerator = Accelerator(cpu=True)
torch.manual_seed(0)
inputs = torch.randn(256, 4)
samples = torch.utils.data.TensorDataset(inputs, inputs @ torch.tensor([[1.0], [2.0], [3.0], [4.0]]))
model = torch.nn.Linear(4, 1, bias=False)
optimizer = torch.optim.SGD(model.parameters(), lr=0.3)
model, optimizer, loader = accelerator.prepare(model, optimizer, torch.utils.data.DataLoader(samples, 8))

for batch, targets in loader:
    optimizer.zero_grad()
    accelerator.backward(torch.nn.functional.mse_loss(model(batch), targets))
    optimizer.step()

weights = accelerator.gather(accelerator.unwrap_model(model).weight.detach())
accelerator.print("each rank has learnt", weights.round().tolist())
accelerator.end_training()
