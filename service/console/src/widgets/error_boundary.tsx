import { Component, type ReactNode } from "react";
import { explain } from "../server/errors";
import { Problem } from "./text";

/** Shows a fault of the console itself in place of the page, so that the other pages still work. */
export class ErrorBoundary extends Component<{ children: ReactNode }, { fault?: string }> {
  override state: { fault?: string } = {};

  static getDerivedStateFromError(error: unknown) {
    return { fault: explain(error) };
  }

  override render() {
    const { fault } = this.state;
    return fault ? (
      <Problem>The console cannot show this page: {fault}</Problem>
    ) : (
      this.props.children
    );
  }
}
