import type { ComponentChildren, VNode } from "preact";

interface PanelProps {
  title: string;
  hint?: string;
  tools?: ComponentChildren;
  children: ComponentChildren;
}

export function Panel({ title, hint, tools, children }: PanelProps): VNode {
  return (
    <section class="panel" aria-label={title}>
      <header>
        <div>
          <h2>{title}</h2>
          {hint && <p class="hint">{hint}</p>}
        </div>
        {tools && <div class="tools">{tools}</div>}
      </header>
      {children}
    </section>
  );
}

export function Empty({ children }: { children: ComponentChildren }): VNode {
  return <p class="empty">{children}</p>;
}
