<launch>
  <!-- The whole loop against the mock car. It runs until Ctrl-C. -->
  <arg name="run_dir" default="runs/mock" description="The run to start or carry on."/>
  <arg name="config" default="" description="A YAML config. Default: the run's own, or else the defaults."/>
  <arg name="set" default="" description="Changes to the config, as key=value with spaces between."/>
  <arg name="policy" default="" description="best or a policy file, to just drive; learn, to learn again. Default: as the run last did."/>
  <arg name="speed" default="1.0" description="The clock's top speed; 1 is real time."/>
  <arg name="mux_config" default="" description="For the f1tenth profile: the file that its launch gives its mux."/>
  <arg name="preload" default="" description="Recordings, or folders of them, to ingest first, with spaces between."/>
  <arg name="dashboard" default="true" description="Whether to serve the dashboard, which prints its link."/>
  <arg name="dashboard_host" default="127.0.0.1" description="The address that it listens on. 0.0.0.0 lets a phone reach it."/>
  <arg name="dashboard_port" default="0" description="Its port. 0 is the first free one from 8770."/>

  <!-- The mock must never reach a real car. With own_domain, each node goes to sim.ros_domain. -->
  <set_env name="ROS_AUTOMATIC_DISCOVERY_RANGE" value="LOCALHOST"/>
  <set_env name="SKIP_DEFAULT_XML_FILE" value="1"/>
  <set_env name="ROS_LOCALHOST_ONLY" value="1" if="$(eval '&quot;$(env ROS_DISTRO none)&quot; == &quot;humble&quot;')"/>
  <unset_env name="ROS_STATIC_PEERS"/>
  <unset_env name="ROS_DISCOVERY_SERVER"/>
  <unset_env name="FASTRTPS_DEFAULT_PROFILES_FILE"/>
  <unset_env name="FASTDDS_DEFAULT_PROFILES_FILE"/>
  <unset_env name="FASTDDS_ENVIRONMENT_FILE"/>
  <unset_env name="ROS2_EASY_MODE"/>
  <unset_env name="CYCLONEDDS_URI"/>

  <let name="end_with_exit_of" value="mock_car safety_gate"/>
  <let name="end_with_refusal_of" value=""/>
  <include file="$(dirname)/end_with.launch.py"/>

  <node pkg="rc_car_rl" exec="mock_car" output="screen">
    <param name="run_dir" value="$(var run_dir)" type="str"/>
    <param name="config" value="$(var config)" type="str"/>
    <param name="set" value="$(var set)" type="str"/>
    <param name="stop_with_parent" value="true"/>
    <param name="own_domain" value="true"/>
    <param name="mock" value="true"/>
    <param name="speed" value="$(var speed)"/>
    <param name="mux_config" value="$(var mux_config)" type="str"/>
  </node>
  <node pkg="rc_car_rl" exec="safety_gate" output="screen">
    <param name="run_dir" value="$(var run_dir)" type="str"/>
    <param name="config" value="$(var config)" type="str"/>
    <param name="set" value="$(var set)" type="str"/>
    <param name="stop_with_parent" value="true"/>
    <param name="own_domain" value="true"/>
    <param name="mock" value="true"/>
    <param name="use_sim_time" value="$(eval '$(var speed) != 1')"/>
  </node>
  <node pkg="rc_car_rl" exec="sampler" output="screen">
    <param name="run_dir" value="$(var run_dir)" type="str"/>
    <param name="config" value="$(var config)" type="str"/>
    <param name="set" value="$(var set)" type="str"/>
    <param name="policy" value="$(var policy)" type="str"/>
    <param name="stop_with_parent" value="true"/>
    <param name="own_domain" value="true"/>
    <param name="mock" value="true"/>
    <param name="use_sim_time" value="$(eval '$(var speed) != 1')"/>
  </node>
  <node pkg="rc_car_rl" exec="trainer" output="screen">
    <param name="run_dir" value="$(var run_dir)" type="str"/>
    <param name="config" value="$(var config)" type="str"/>
    <param name="set" value="$(var set)" type="str"/>
    <param name="preload" value="$(var preload)" type="str"/>
    <param name="stop_with_parent" value="true"/>
    <param name="own_domain" value="true"/>
    <param name="mock" value="true"/>
  </node>
  <!-- If it fails, the rest goes on. -->
  <node pkg="rc_car_rl" exec="dashboard" output="screen" if="$(var dashboard)">
    <param name="run_dir" value="$(var run_dir)" type="str"/>
    <param name="config" value="$(var config)" type="str"/>
    <param name="set" value="$(var set)" type="str"/>
    <param name="stop_with_parent" value="true"/>
    <param name="own_domain" value="true"/>
    <param name="host" value="$(var dashboard_host)" type="str"/>
    <param name="port" value="$(var dashboard_port)"/>
  </node>
</launch>
