// The engine's limits, which it passes in the environment so that they have one home.

export const limits: { readonly columns: number; readonly rowBytes: number; readonly jsonDepth: number } = JSON.parse(
  process.env.PUPPI_LIMITS ?? "{}",
);
delete process.env.PUPPI_LIMITS;
