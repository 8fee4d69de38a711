import type { ComponentChildren, VNode } from "preact";

export function Masthead({ cluster, children }: { cluster?: string; children?: ComponentChildren }): VNode {
  return (
    <header class="masthead">
      <div>
        <span class="brand">gpuward</span>
        {cluster === "simulated" ? (
          <span class="badge simulated">Simulated hardware</span>
        ) : (
          cluster && <span class="tag">{cluster}</span>
        )}
        {children}
      </div>
    </header>
  );
}
