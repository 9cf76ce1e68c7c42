<SimulatedMetadata><TDIStages>8,8,8,8,8,8,8,8,4,4,4,4,4,4,4,4,2,2,2,2,2,2,2,2,6,6,6,6,6,6,6,6</TDIStages></SimulatedMetadata>
