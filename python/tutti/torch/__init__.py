"""The backend of torch.distributed. The module _tutti_torch imports it once a program asks for tutti."""
